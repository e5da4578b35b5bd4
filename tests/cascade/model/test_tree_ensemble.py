import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.cascade.model.tree_ensemble import MAX_DEPTH, TreeEnsemble
from sitecascade.features.simd import LANES
from tests import reference


@settings(max_examples=40)
@given(reference.generators, st.integers(1, 6), st.integers(1, MAX_DEPTH), st.integers(1, 150))
def test_an_ensemble_equals_a_traversal_of_each_tree(rng, stages, depth, count):
    patches = reference.make_random_bytes(rng, count, *rng.integers(3, 12, 2), LANES)
    ensemble = reference.make_random_ensemble(rng, patches, stages if depth < 5 else 1, depth)
    stage_scores = reference.compute_stage_scores(ensemble, patches)
    np.testing.assert_array_equal(ensemble.compute_stage_scores(patches), stage_scores)
    np.testing.assert_array_equal(ensemble.compute_scores(patches), stage_scores.sum(axis=0))

    is_active = reference.compute_acceptance_mask(stage_scores, ensemble.rejection_thresholds)
    accepted = ensemble.evaluate_patches(patches)
    np.testing.assert_array_equal(accepted.windows, np.flatnonzero(is_active[-1]))
    np.testing.assert_array_equal(accepted.scores, stage_scores.sum(axis=0)[is_active[-1]])
    assert accepted.tree_evaluation_count == count + is_active[:-1].sum()


def test_the_mean_of_ensembles_gives_the_mean_of_their_scores():
    rng = np.random.default_rng(0)
    patches = reference.make_random_bytes(rng, 30, 6, 6, LANES)
    ensembles = [reference.make_random_ensemble(rng, patches, stages, 2) for stages in (3, 5)]
    np.testing.assert_allclose(
        TreeEnsemble.average(ensembles).compute_scores(patches),
        np.mean([ensemble.compute_scores(patches) for ensemble in ensembles], 0),
    )


def test_no_patches_give_no_scores():
    rng = np.random.default_rng(0)
    patches = reference.make_random_bytes(rng, 5, 6, 6, LANES)
    ensemble = reference.make_random_ensemble(rng, patches, 3, 2)
    assert ensemble.compute_scores(patches[:0]).shape == (0,)
    assert ensemble.compute_stage_scores(patches[:0]).shape == (3, 0)
