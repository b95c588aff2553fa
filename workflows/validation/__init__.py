"""The cases that `validate` runs. `catalog` lists them, and each returns a `report.Report`."""
