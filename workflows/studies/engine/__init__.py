"""The code that studies share: scales, jobs and their runner, claims, figures and the report."""
