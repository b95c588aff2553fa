"""A sparse nonlinear program for IPOPT, assembled from many instances of a few small elements.

An element maps a few variables to a cost and some constraints. CasADi differentiates it once. The
derivatives of its instances are then summed into the global ones, as in the finite-element method,
which is much cheaper than differentiating the whole program.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import casadi
import numpy as np
from numpy.typing import ArrayLike

IPOPT_OPTIONS = {
    "option_file_name": "",  # ignores any ipopt.opt in the working directory
    "print_level": 0,
    "sb": "yes",
    "max_resto_iter": 20,
    "mumps_pivtolmax": 1e-4,  # stricter pivoting would cause fill-in
    # The program is already scaled, and is banded except for T, which QAMD orders well.
    "mumps_permuting_scaling": 0,
    "mumps_scaling": 0,
    "mumps_pivot_order": 6,
    "min_refinement_steps": 0,
    "tol": 1e-7,
    # Start at the initial guess, even if it lies on its bounds.
    "bound_push": 1e-3,
    "slack_bound_push": 1e-3,
    "bound_mult_init_method": "mu-based",
    "bound_relax_factor": 0,
}
SOLVER_CACHE_SIZE = 6  # each solver holds the expression graph of a whole program

_Triplets = tuple[Any, np.ndarray, np.ndarray]  # a sparse matrix: symbolic values, rows, columns
SampleFunction = Callable[[np.ndarray], np.ndarray]
SolverCache = dict[Hashable, tuple[Any, "_SampleCallback"]]  # by structure, least recent first


class ElementInputs(NamedTuple):
    """The inputs of one instance of an element, as columns of CasADi symbols."""

    variables: Any
    offsets: Any  # of the variables from the point that was sampled: 0, but with derivative 1
    parameters: Any
    samples: Any


class Element:
    """A cost and constraints in a few variables, with their Jacobian and Hessian.

    Parameters
    ----------
    equations
        Maps `ElementInputs` to a scalar cost and a column of constraints.
    variable_count, parameter_count, sample_count
        The sizes of those inputs.
    """

    def __init__(
        self,
        equations: Callable[[ElementInputs], tuple[Any, Any]],
        variable_count: int,
        parameter_count: int = 0,
        sample_count: int = 0,
    ) -> None:
        symbol: Any = casadi.SX.sym
        w, anchor = symbol("w", variable_count), symbol("anchor", variable_count)
        inputs = [w, symbol("parameters", parameter_count), symbol("samples", sample_count)]
        cost, constraints = map(casadi.SX, equations(ElementInputs(w, w - anchor, *inputs[1:])))
        self.constraint_count = constraints.numel()
        weights = symbol("weights", 1 + self.constraint_count)
        outputs = casadi.vertcat(casadi.sparsify(cost), casadi.densify(constraints))
        jacobian = casadi.jacobian(outputs, w)
        hessian = casadi.triu(casadi.hessian(casadi.dot(weights, outputs), w)[0])

        def build_function(arguments: list[Any], matrix: Any) -> casadi.Function:
            nonzeros = casadi.substitute(casadi.vec(matrix.nz[:]), anchor, w)
            return casadi.Function("element", arguments, [nonzeros], {"cse": True})

        # Each function returns a column of nonzeros. Row 0 is the cost, and the constraints follow.
        self.value = build_function(inputs, outputs)
        self.jacobian = build_function(inputs, jacobian)
        self.hessian = build_function([*inputs, weights], hessian)
        self.value_rows = np.array(outputs.sparsity().row(), int)
        self.jacobian_indices = np.array(jacobian.sparsity().get_triplet(), int)
        self.hessian_indices = np.array(hessian.sparsity().get_triplet(), int)


class _Instances(NamedTuple):
    """The instances of one element. Each array has one row for each instance."""

    element: Element
    variable_indices: np.ndarray
    parameters: np.ndarray
    point_indices: np.ndarray  # rows of the table of samples
    constraint_indices: np.ndarray


class NonlinearProgram:
    """Minimise the sum of the elements' costs over z, with bounds on z and on the constraints g.

    Parameters
    ----------
    sample_function
        Maps z to a table (points, samples) of values that only compiled code can compute.
    options
        IPOPT options, which override `IPOPT_OPTIONS`.
    solver_cache
        Building a solver costs as much as a short solve, so programs of equal structure share one.
    """

    def __init__(
        self, sample_function: SampleFunction, options: dict[str, Any], solver_cache: SolverCache
    ) -> None:
        self.sample_function, self.options = sample_function, options
        self.solver_cache = solver_cache
        self.z, self.z_low, self.z_high = np.empty((3, 0))
        self.g_low, self.g_high, self.multipliers = np.empty((3, 0))
        self.instances: list[_Instances] = []
        self.solver: Any = None
        self.cost = np.nan  # of the last solution

    def add_variables(self, guess: ArrayLike, low: ArrayLike, high: ArrayLike) -> np.ndarray:
        """Add an array of bounded variables, and return their indices in z, in the same shape."""
        guess, low, high = np.broadcast_arrays(guess, low, high)
        indices = len(self.z) + np.arange(guess.size).reshape(guess.shape)
        self.z = np.append(self.z, guess)
        self.z_low, self.z_high = np.append(self.z_low, low), np.append(self.z_high, high)
        return indices

    def add_elements(
        self,
        element: Element,
        variables: ArrayLike,
        low: ArrayLike = 0.0,
        high: ArrayLike = 0.0,
        parameters: ArrayLike = (),
        points: ArrayLike = (),
    ) -> np.ndarray:
        """Add an instance of `element` for each row of `variables`, which are indices in z.

        `low` and `high` bound its constraints, and `points` are the rows of samples that it reads.
        Returns the constraints' indices in g, shape (instances, constraints).
        """
        indices = np.atleast_2d(variables)
        count, size = len(indices), element.constraint_count
        rows = len(self.g_low) + np.arange(count * size).reshape(count, size)
        if count:
            parameters = np.reshape(parameters, (count, -1))
            points = np.reshape(points, (count, -1))
            self.instances.append(_Instances(element, indices, parameters, points, rows))
        self.g_low = np.append(self.g_low, np.broadcast_to(low, rows.shape))
        self.g_high = np.append(self.g_high, np.broadcast_to(high, rows.shape))
        return rows

    def run_solver(self) -> str:
        """Optimise z from its current value. Return "" on success, or else IPOPT's status."""
        key, cache = self._get_structure_key(), self.solver_cache
        entry = cache.pop(key) if key in cache else self._build_solver()
        self.solver, callback = cache[key] = entry
        if len(cache) > SOLVER_CACHE_SIZE:
            del cache[next(iter(cache))]
        callback.set_function(self.sample_function)
        result = self.solver(
            x0=self.z, lbx=self.z_low, ubx=self.z_high, lbg=self.g_low, ubg=self.g_high
        )
        self.z, self.multipliers = result["x"].full().ravel(), result["lam_g"].full().ravel()
        self.cost = float(result["f"])
        stats = self.solver.stats()
        return "" if stats["success"] else stats["return_status"].replace("_", " ").lower()

    def _get_structure_key(self) -> Hashable:
        """Return everything that a solver is built from."""
        instances = (
            (element, indices.tobytes(), parameters.round(13).tobytes(), points.tobytes())
            for element, indices, parameters, points, _ in self.instances
        )
        return len(self.z), *self.options.items(), *instances

    def _build_solver(self) -> tuple[Any, _SampleCallback]:
        """Return the solver and its callback, which CasADi does not keep alive."""
        variable_count, constraint_count = len(self.z), len(self.g_low)
        symbol: Any = casadi.MX.sym
        z, p = symbol("z", variable_count), symbol("p", 0)  # CasADi requires p, although empty
        cost_weight, constraint_weights = symbol("lam_f"), symbol("lam_g", constraint_count)
        weights = casadi.vertcat(cost_weight, constraint_weights)
        callback = _SampleCallback(self.sample_function, self.z)
        table = callback(z)

        values, jacobian, hessian = [], [], []
        for element, indices, parameters, points, constraint_indices in self.instances:
            count = len(indices)
            rows = np.column_stack([np.zeros(count, int), 1 + constraint_indices])  # 0 is the cost
            samples = table[:, points.ravel().tolist()] if points.size else casadi.MX(0, count)
            variables = _gather_columns(z, indices)
            inputs = variables, casadi.DM(parameters.T), samples.reshape((-1, count))
            i = rows[:, element.value_rows]
            values.append((element.value.map(count)(*inputs), i, 0 * i))
            i, j = element.jacobian_indices
            jacobian.append((element.jacobian.map(count)(*inputs), rows[:, i], indices[:, j]))
            i, j = np.sort(indices[:, element.hessian_indices].transpose(1, 0, 2), axis=0)
            nonzeros = element.hessian.map(count)(*inputs, _gather_columns(weights, rows))
            hessian.append((nonzeros, i, j))

        f, g = _assemble_cost_and_constraints(values, constraint_count, 1)
        grad_f, jac_g = _assemble_cost_and_constraints(jacobian, constraint_count, variable_count)
        hess_lag = _assemble_sparse(hessian, variable_count, variable_count)
        options: dict[str, Any] = {
            "grad_f": casadi.Function("grad_f", [z, p], [f, casadi.densify(grad_f.T)]),
            "jac_g": casadi.Function("jac_g", [z, p], [g, jac_g]),
            "hess_lag": casadi.Function(
                "hess_lag", [z, p, cost_weight, constraint_weights], [hess_lag]
            ),
            "no_nlp_grad": True,
            "calc_lam_p": False,
            "print_time": False,
            "show_eval_warnings": False,
            "ipopt": IPOPT_OPTIONS | self.options,
        }
        return casadi.nlpsol("program", "ipopt", {"x": z, "f": f, "g": g}, options), callback


def _gather_columns(vector: Any, indices: np.ndarray) -> Any:
    """Return a matrix with one column of the vector's entries for each row of `indices`."""
    return vector[indices.ravel().tolist()].reshape(indices.shape[::-1])


def _assemble_cost_and_constraints(
    parts: list[_Triplets], constraint_count: int, column_count: int
) -> tuple[Any, Any]:
    """Return row 0 and the other rows. Row 0 evaluates only the elements that have a cost."""
    cost_parts = [part for part in parts if (part[1] == 0).any()]
    shape = 1 + constraint_count, column_count
    return _assemble_sparse(cost_parts, *shape)[0, :], _assemble_sparse(parts, *shape)[1:, :]


def _assemble_sparse(parts: list[_Triplets], row_count: int, column_count: int) -> Any:
    """Return the symbolic sparse matrix of the triplets, with duplicate entries summed."""
    keys = np.concatenate([(columns * row_count + rows).ravel() for _, rows, columns in parts])
    nonzeros, inverse = np.unique(keys, return_inverse=True)
    column_starts = np.searchsorted(nonzeros, row_count * np.arange(column_count + 1))
    pattern = casadi.Sparsity(
        row_count, column_count, column_starts.tolist(), (nonzeros % row_count).tolist()
    )
    summation = casadi.Sparsity(
        len(nonzeros), len(keys), list(range(len(keys) + 1)), inverse.tolist()
    )
    values = casadi.vertcat(*(casadi.vec(values) for values, _, _ in parts))
    return casadi.sparsity_cast(casadi.DM(summation, 1) @ values, pattern)


class _SampleCallback(casadi.Callback):
    """A `SampleFunction` as a CasADi function, whose output has one column for each point."""

    def __init__(self, function: SampleFunction, z: np.ndarray) -> None:
        super().__init__()
        self.function, self.z, self.table = function, z.copy(), function(z)
        self.construct("sampler", {})

    def set_function(self, function: SampleFunction) -> None:
        self.function, self.z = function, np.full_like(self.z, np.nan)

    def get_sparsity_in(self, _: int) -> casadi.Sparsity:
        return casadi.Sparsity.dense(len(self.z))

    def get_sparsity_out(self, _: int) -> casadi.Sparsity:
        return casadi.Sparsity.dense(*self.table.shape[::-1])

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, arguments: Any, results: Any) -> int:
        z = np.frombuffer(arguments[0])
        if not np.array_equal(z, self.z):  # IPOPT evaluates values and derivatives at the same z
            self.z, self.table = z.copy(), self.function(z)
        np.frombuffer(results[0])[:] = self.table.ravel()
        return 0
