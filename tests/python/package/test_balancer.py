"""A balancer written in Python decides where each request goes."""

import pytest

import moesim

pytestmark = pytest.mark.filterwarnings("ignore::moesim.ResultWarning")


class RoundRobin:
    def __init__(self):
        self.turn = -1

    def __call__(self, request, ranks):
        self.turn += 1
        return self.turn % len(ranks)


def test_a_class_matches_the_built_in_balancer_of_the_same_rule(small):
    small["workload"] |= {"rate_per_s": 200, "output_tokens": {"uniform": [2, 200]}}
    built_in = moesim.run(small, set={"deployment.load_balancer": "round_robin"})
    assert moesim.run(small, balancer=RoundRobin).requests.equals(built_in.requests)
    assert not moesim.run(small).requests.equals(built_in.requests)


def test_a_function_sees_each_request(small):
    small["workload"]["input_tokens"] = {"uniform": [100, 300]}
    seen = []

    def by_length(request, ranks):
        seen.append(request)
        return int(request.input_tokens > 200)

    result = moesim.run(small, balancer=by_length)
    requests = result.requests
    assert list(requests["replica"]) == list((requests["input_tokens"] > 200).astype(int))
    del seen[len(requests) :]  # those of the longer run that checks the verdict
    assert [each.arrival_s for each in seen] == pytest.approx(list(requests["arrival_s"]), abs=1e-6)
    assert {(each.conversation, each.turn, each.priority) for each in seen} == {(None, 0, "medium")}
    assert any("own policy" in warning for warning in result["warnings"])


def test_it_sees_the_queue_that_it_builds(small):
    small["workload"] = {"requests": 5, "input_tokens": 100, "output_tokens": 2}  # all at once
    seen = []

    def first(request, ranks):
        seen.append([(rank.id, rank.running + rank.waiting, rank.queued_tokens) for rank in ranks])
        return 0

    moesim.run(small, balancer=first)
    assert seen == [[(0, count, 100 * count), (1, 0, 0)] for count in range(5)]


def test_it_sees_where_a_conversation_is_cached(small):
    small["workload"] |= {"requests": 40, "conversation": {"turns": 2, "think_time_s": 0.1}}
    second_turns = []

    def second(request, ranks):
        if request.turn == 1:
            second_turns.append([rank.cached_tokens for rank in ranks])
        return 1

    moesim.run(small, balancer=second)
    # Of the first turn's 256 + 16 tokens, the last has no KV, which leaves 16 whole blocks.
    assert second_turns[:20] == [[0, 256]] * 20


@pytest.mark.parametrize("chosen", [2, -1, None, 0.5])
def test_a_bad_choice_is_bad_input(small, chosen):
    with pytest.raises(moesim.InputError, match=f"balancer: returned {chosen}; .* 0 to 1"):
        moesim.run(small, balancer=lambda request, ranks: chosen)


def test_its_own_exception_reaches_the_caller(small):
    with pytest.raises(ZeroDivisionError):
        moesim.run(small, balancer=lambda request, ranks: 1 // (request.id - 100) * 0)
