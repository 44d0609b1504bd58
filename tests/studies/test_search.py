"""The branch-and-bound search, on made-up candidates."""

from podsim.cost.search import Candidate, Search


def candidates(times, tried):
    """Each looks twice as fast as it is."""

    def simulate(name):
        tried.append(name)
        return [Candidate.simulated(name, times[name])]

    return [
        Candidate(name, 0, time / 2, lambda name=name: simulate(name), effort=1, is_complete=False)
        for name, time in times.items()
    ]


def test_past_its_budget_it_simulates_only_what_fills_the_top():
    tried = []
    search = Search(budget=0, top=2, family=lambda name: name[0])
    best = search.best(candidates({"a1": 10, "a2": 11, "b1": 12, "c1": 13}, tried))
    assert tried == [each.choice for each in best] == ["a1", "b1"]
    assert search.fates == {"simulated": 2, "untried": 2}


def test_a_revised_estimate_changes_the_order():
    tried = []

    def revise(candidate):
        return candidate.estimate * (2 if candidate.choice[0] in [name[0] for name in tried] else 1)

    Search(budget=3, revise=revise).best(candidates({"a1": 10, "a2": 11, "b1": 12}, tried))
    assert tried == ["a1", "b1", "a2"]
