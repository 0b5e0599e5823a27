"""The soak benchmark's checks, for a few seconds."""

from benchmarks.soak import soak


def test_busy_replicas_give_no_error_and_no_cross_talk(new_replicas):
    replicas = new_replicas(2)
    for each in replicas:
        each.start()
    assert len(soak([each.home for each in replicas], 2, clients=4, conversations=8).turn_ms) >= 4
