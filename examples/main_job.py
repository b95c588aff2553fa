"""The paper's crossing: compute the Re 400 wake, train a swimmer, and compare it with the optimum.

python examples/main_job.py     # half a minute; --small only checks that it runs
"""

import sys

import navigation
import optimal_control
import wakes

if __name__ == "__main__":
    flow = wakes.load("re400")
    print(f"St {flow.results['strouhal']:.3f}, drag {flow.results['drag_mean']:.2f}")

    small = "--small" in sys.argv
    policy = navigation.train(flow, steps=1e6 if small else 1e7)
    evaluation = navigation.evaluate(policy, flow)
    print(f"{evaluation.success_rate:.1%} arrive")

    cases, times = (
        each[evaluation.arrived][: 2 if small else 20]
        for each in (evaluation.cases, evaluation.time)
    )
    optimal_time = sum(plan.time for plan in optimal_control.plan_many(flow, cases))
    print(f"They take {times.sum() / optimal_time:.2f} times the optimal time")
