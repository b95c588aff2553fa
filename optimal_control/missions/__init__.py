"""From a plan to a mission: waypoints for a vehicle, and its performance under forecast error.

waypoints, shooting     constant-heading legs that follow a plan
export                  waypoint files: GPX, GeoJSON and CSV
vehicle                 the simulated vehicle in the true flow
open_loop, replanning   two strategies for executing a plan
plan_evaluation         `fly_plans`: plans executed in one true flow
ensemble                `evaluate_ensemble`: plans, maps or policies in several flows
"""
