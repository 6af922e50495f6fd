"""One sweep over a tree: every move in turn. The tree is rebuilt whenever it runs out of room."""

from numpy.random import Generator

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64
from latentia.inference.halting import out_of_time
from latentia.models.topics.tree.levels import redraw_levels
from latentia.models.topics.tree.regraft import regraft, regraft_with_levels
from latentia.models.topics.tree.split_merge import split_or_merge
from latentia.models.topics.tree.state import TreeState, is_full, link_groups, with_more_room

DONE = -1
# The move with levels costs most, and is tried on a random share of the groups. Long documents
# seldom accept it, so beyond this many tokens their share falls.
WITH_LEVELS = 0.1
USUAL_LENGTH = 100
SUBTREE_SHARE, USUAL_DOCUMENTS = 0.25, 4000  # and that of subtrees beyond this many documents
LEAF_ATTEMPTS, INNER_ATTEMPTS = 8, 2  # of a split or a merge
DOCUMENTS_PER_ATTEMPT = 25  # a small corpus needs fewer


@kernel(allocates=False)
def draw_all_levels(rng: Generator, t: TreeState) -> None:
    for d in range(len(t.paths)):
        redraw_levels(rng, t, d)


@kernel(allocates=False)
def _move_groups(rng: Generator, t: TreeState, top: int, begin: int) -> int:
    for g in range(begin, link_groups(t, top, int64(0), int64(0))):
        group = t.groups[g]
        share = SUBTREE_SHARE * USUAL_DOCUMENTS / max(len(t.paths), USUAL_DOCUMENTS)
        if is_full(t):
            return g
        if top == t.paths.shape[1]:
            length = t.starts[group + 1] - t.starts[group]
            share = WITH_LEVELS * USUAL_LENGTH / max(length, USUAL_LENGTH)
            redraw_levels(rng, t, group)
        if rng.random() < share:
            regraft_with_levels(rng, t, group, top)
        elif top == t.paths.shape[1] or rng.random() < share:
            regraft(rng, t, group, top)
    return DONE


@kernel(allocates=False)
def _split_and_merge(rng: Generator, t: TreeState, level: int, begin: int) -> int:
    most = LEAF_ATTEMPTS if level == t.paths.shape[1] - 1 else INNER_ATTEMPTS
    for attempt in range(begin, min(most, 1 + len(t.paths) // DOCUMENTS_PER_ATTEMPT)):
        if is_full(t):
            return attempt
        split_or_merge(rng, t, level)
    return DONE


def sweep(rng: Generator, tree: TreeState) -> TreeState:
    """From the documents up to the root. Hyperparameters are left as they are."""
    for top in range(tree.paths.shape[1], 1, -1):
        if out_of_time():  # a deep tree's sweep takes seconds
            break
        for step, level in ((_move_groups, top), (_split_and_merge, top - 1)):
            position = 0
            while (position := step(rng, tree, level, position)) != DONE:
                tree = with_more_room(tree)
    return tree
