"""Seeded random traffic against exact max-min sharing. Every chip's end is compared, and every link's use."""

import pytest
from helpers import send
from oracle_cases import Case, assert_same_use, ends_of, messages, scheduled, skewed


@pytest.mark.parametrize("seed", range(30))
def test_stages_and_relays_side_by_side_are_exact(seed, algorithms):
    case = Case(seed)
    stages = [[[case.piece(3) for _ in range(case.chips)] for _ in range(1 + index)] for index in range(3)]
    oracle = case.oracle(*stages)
    result = case.run(*(scheduled(f"mine_{index}", each) for index, each in enumerate(stages)))
    for index in range(3):
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, f"mine_{index}") == pytest.approx(expected, rel=1e-6, abs=1e-10)
    assert_same_use(result, oracle)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.thorough(every=2)
def test_any_spelling_of_up_to_16_messages_a_chip(seed, algorithms):
    case = Case(seed, [(5, 5), (3, 3, 3), (20,), (4, 6)])
    matrix = case.matrix(each=[16, 16, 12, 5][seed % 4])
    pieces = messages(matrix)
    expected = case.chip_ends([pieces])
    spellings = {
        "matrix": [{"all_to_all": {"matrix": matrix}}],
        "schedule": [scheduled("mine", [pieces])],
        "sends": [send(*pair, size) for pair, size in pieces],
    }
    for name, branches in spellings.items():
        result = case.run(*branches)
        assert result.time == pytest.approx(expected.max(), rel=0.015), name
        assert result.chips.end_s.to_numpy() == pytest.approx(expected, rel=0.05), name
    exact = case.run(*spellings["matrix"], link_model={"flow": {"tolerance": 0}})
    assert exact.chips.end_s.to_numpy() == pytest.approx(expected, rel=1e-6)


SKEWS = ["none", "source", "target", "pair", "tail"]


@pytest.mark.parametrize(("seed", "skew"), list(enumerate(SKEWS)))
@pytest.mark.thorough(every=2)
def test_a_dense_all_to_all(seed, skew):
    case = Case(seed, [(5, 7), (3, 3, 4)])
    matrix = skewed(case, skew)
    expected, result = case.chip_ends([messages(matrix)]), case.run({"all_to_all": {"matrix": matrix}})
    assert result.history.tolerance and result.time == pytest.approx(expected.max(), rel=0.005)
    assert result.chips.end_s.to_numpy() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.thorough(every=3)
def test_other_messages_beside_a_dense_all_to_all(seed, algorithms):
    case = Case(seed, [(5, 5), (3, 3, 3)])
    matrix, stages = skewed(case, "none"), [[case.piece(2) for _ in range(8)] for _ in range(3)]
    oracle = case.oracle([messages(matrix)], stages)
    result = case.run({"all_to_all": {"matrix": matrix}}, scheduled("mine", stages))
    for index, name in enumerate(["all_to_all", "mine"]):
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, name) == pytest.approx(expected, rel=0.03)
    assert result.time == pytest.approx(max(oracle.ends.values()), rel=0.005)
