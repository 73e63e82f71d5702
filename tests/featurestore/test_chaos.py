from tests.featurestore import chaos


def test_kills_lose_no_committed_row(tmp_path):
    assert chaos.kill_at_random(tmp_path, kills=12, seed=0) == dict.fromkeys(chaos.OPERATIONS, 3)


def test_writers_and_readers_agree(tmp_path):
    assert chaos.race(tmp_path / "race", rounds=10) > 100
