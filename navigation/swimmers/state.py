"""Row indices of the state array of a batch of swimmers, whose shape is (rows, swimmers).

The first six rows are those of a case, in projected coordinates. COS and SIN are the components of
the heading, and GOAL_DISTANCE is the true distance to the goal. The swimmer's extra states follow,
from row EXTRA.
"""

X, Y, THETA, TIME, TARGET_X, TARGET_Y, COS, SIN, GOAL_DISTANCE, EXTRA = range(10)
