"""The four families of representations. Each gives, for every cost, its member with the most information."""

from typing import NamedTuple

import numpy as np

from crossedge.heldout import classifiers, gaussian, linear as linear_rules, subset
from crossedge.heldout.rules import tamed
from crossedge.heldout.targets import chances_of
from crossedge.representation import maps
from crossedge.statistics import divergence
from crossedge.statistics.bounds import guessing_risk
from crossedge.statistics.edgetests import edge_test
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of

SELECTION_ROWS = 2500


class Member(NamedTuple):
    cost: int
    information: float  # in nats
    fitted: maps.Map


class Problem(NamedTuple):
    """Training rows, in random order."""

    matrix: np.ndarray
    labels: np.ndarray
    units: Units
    classes: int
    limit: int | None = None  # the largest cost
    domain: np.ndarray | None = None  # rows of another domain, that a subset should not tell from these
    owners: np.ndarray | None = None  # the feature behind each of the matrix's columns
    has_indicators: bool = False  # of levels or of missing values
    values: np.ndarray | None = None  # a numeric target, standardised; the classes are then its quantiles

    def targets(self) -> np.ndarray:
        return np.eye(self.classes)[self.labels] if self.values is None else self.values[:, None]

    def take(self, rows: np.ndarray) -> Problem:
        values = None if self.values is None else self.values[rows]
        return self._replace(
            matrix=self.matrix[rows], labels=self.labels[rows], units=self.units.take(rows), values=values
        )


def costs(limit: int) -> list[int]:
    """Every cost up to 12, then steps of about a quarter."""
    steps = [*range(1, 13), *(round(12 * 1.25**step) for step in range(40))]
    return sorted({min(cost, limit) for cost in steps} | {limit})


def lda(problem: Problem) -> list[Member]:
    model = gaussian.Model(problem.matrix, problem.labels)
    directions, gains = model.discriminants()
    columns = model.columns_of(directions)
    sizes = costs(min(len(gains), problem.limit or len(gains)))
    return [Member(k, float(gains[:k].sum()), maps.linear_map(model.centre, columns[:k])) for k in sizes]


def linear(problem: Problem) -> list[Member]:
    model = gaussian.Model(problem.matrix, problem.labels)
    found = model.projections(costs(min(problem.limit or 30, model.means.shape[1])))
    return [Member(len(rows), value, maps.linear_map(model.centre, model.columns_of(rows))) for rows, value in found]


def columns(problem: Problem) -> list[Member]:
    """The information is the tree's estimate of the order-2 Rényi form, log((1 − R/N)/Σ P(y)²)."""
    matrix, labels, domain = problem.matrix, problem.labels, problem.domain

    def shift(chosen: list[int]) -> float:
        """The total-variation term of the shift bound, less what chance alone would give."""
        if domain is None:
            return 0.0
        size = min(len(matrix), len(domain), problem.units.few_rows(SELECTION_ROWS // 2))
        outcome = edge_test(tree_of(np.vstack([matrix[:size], domain[:size]])[:, chosen]), np.repeat([0, 1], size))
        beyond_chance = divergence.estimate(outcome.cross_edges + 2 * outcome.variance**0.5, outcome.expected)
        return divergence.total_variation(beyond_chance, 0.5)

    chance = 1 - guessing_risk(labels)
    rows = problem.units.few_rows(SELECTION_ROWS)
    path = subset.forward(matrix, labels, problem.limit or 15, rows, 48, shift, owners=problem.owners)
    fitted = [{"kind": "subset", "columns": chosen, "shift": shift(chosen)} for chosen, _ in path]
    information = [float(np.log(max(1 - rate, chance) / chance)) for _, rate in path]
    return list(map(Member, range(1, len(path) + 1), information, fitted, strict=True))


def linear_columns(problem: Problem) -> list[Member]:
    """Subsets for a linear rule, which sees many weak columns that no tree does. The information is that of `lda`."""
    owners = np.arange(problem.matrix.shape[1]) if problem.owners is None else problem.owners
    order = linear_rules.forward(
        tamed(problem.matrix).astype(np.float64), problem.targets(), problem.limit or 50, owners
    )[0]
    members = []
    for cost in costs(len(order)):
        chosen = [column for owner in order[:cost] for column in np.flatnonzero(owners == owner).tolist()]
        information = gaussian.Model(problem.matrix[:5000, chosen], problem.labels[:5000]).discriminants()[1].sum()
        members.append(Member(cost, float(information), {"kind": "subset", "columns": chosen}))
    return members


def quantizer(problem: Problem) -> list[Member]:
    """Grow a tree on entropy, and follow its cost-complexity pruning."""
    from sklearn.tree import DecisionTreeClassifier

    limit = problem.limit or 256
    if limit < 2:
        return [Member(1, 0.0, {"kind": "quantizer", "axis": [], "threshold": [], "children": []})]
    grower = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=limit, random_state=0)
    tree = grower.fit(problem.matrix, problem.labels).tree_
    alphas = np.unique(grower.cost_complexity_pruning_path(problem.matrix, problem.labels).ccp_alphas)
    risk = tree.impurity * tree.weighted_n_node_samples / len(problem.labels)
    left, right = tree.children_left, tree.children_right
    members = {}
    for alpha in alphas + 1e-12:
        best, splits = risk + alpha, np.zeros(tree.node_count, bool)
        for node in np.flatnonzero(left >= 0)[::-1]:
            splits[node] = best[left[node]] + best[right[node]] < best[node]
            best[node] = min(best[node], best[left[node]] + best[right[node]])
        reached = [0]
        for node in reached:
            reached += [left[node], right[node]] if splits[node] else []
        inner, leaves = [node for node in reached if splits[node]], [node for node in reached if not splits[node]]
        name = {node: at for at, node in enumerate(inner)} | {node: -1 - at for at, node in enumerate(leaves)}
        fitted = {
            "kind": "quantizer",
            "axis": tree.feature[inner].tolist(),
            "threshold": tree.threshold[inner].tolist(),
            "children": [[name[left[node]], name[right[node]]] for node in inner],
        }
        members[len(leaves)] = Member(len(leaves), float(risk[0] - risk[leaves].sum()) * np.log(2), fitted)
    reachable = {max(cost for cost in members if cost <= wanted) for wanted in costs(limit)}
    return [members[cost] for cost in sorted(reachable)]


FAMILIES = {"lda": lda, "linear": linear, "subset": columns, "quantizer": quantizer}
LINEAR_SUBSET = "linear subset"  # a second way to the `subset` family
SEARCHES = FAMILIES | {LINEAR_SUBSET: linear_columns}


def _cell_counts(member: Member, problem: Problem) -> np.ndarray:
    bins = maps.cells(member.fitted, problem.matrix) * problem.classes + problem.labels
    return np.bincount(bins, minlength=member.cost * problem.classes).reshape(member.cost, -1)


def predict(family: str, member: Member, problem: Problem, test: np.ndarray) -> np.ndarray:
    """The targets by a representation's plug-in rule: Gaussians, cell frequencies, nearest rows or a linear one."""
    if family == "quantizer":
        counts = _cell_counts(member, problem) + np.bincount(problem.labels, minlength=problem.classes) / len(
            problem.labels
        )
        chances = (counts / counts.sum(axis=1, keepdims=True))[maps.cells(member.fitted, test)]
    else:
        train, test = maps.apply(member.fitted, problem.matrix), maps.apply(member.fitted, test)
        if family == "subset":
            count = (
                int(np.clip(np.sqrt(len(train) / (problem.classes if problem.values is None else 2)) / 2, 1, 25)) | 1
            )
            return classifiers.nearest(train, problem.targets(), test, [count])[0]
        if family == LINEAR_SUBSET or (family == "lda" and problem.values is not None and member.cost == 1):
            both = tamed(np.vstack([train, test])) if family == LINEAR_SUBSET else np.vstack([train, test])
            return chances_of(linear_rules.linear_rule(both[: len(train)], problem.targets(), both[len(train) :], 1.0))
        chances = gaussian.plug_in(train, problem.labels, test, problem.classes, shared=family == "lda")
    if problem.values is None:
        return chances
    sizes = np.bincount(problem.labels, minlength=problem.classes).clip(min=1)
    return chances @ (np.bincount(problem.labels, problem.values, problem.classes) / sizes)[:, None]


def estimation_error(family: str, member: Member, problem: Problem, seed: int) -> float:
    """Theorem 1's bound on the error that estimating the class distributions adds: Σ P(y) √(2 KL(P̂_y ‖ P_y))."""
    rng, sizes = np.random.default_rng(seed), np.bincount(problem.labels)
    if family != "quantizer":
        return gaussian.estimation_error(sizes[sizes > 0], member.cost, family in ("lda", LINEAR_SUBSET), rng)
    from scipy.special import rel_entr

    total = 0.0
    for counts in _cell_counts(member, problem).T:
        if size := counts.sum():
            distribution = (counts + 0.5) / (counts + 0.5).sum()
            divergences = rel_entr(rng.multinomial(size, distribution, 200) / size, distribution).sum(axis=1)
            total += size / sizes.sum() * np.sqrt(2 * divergences.clip(min=0)).mean()
    return min(1.0, float(total))
