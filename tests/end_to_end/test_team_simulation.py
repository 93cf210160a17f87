import pytest

from benchmarks import team

pytestmark = pytest.mark.slow


def test_a_short_stretch_of_a_teams_work_loses_and_disturbs_nothing():
    report = team.simulate(pull_requests=24, seed=1, people=team.PEOPLE[:3])
    assert report.rejected and report.on_time >= 0.9 * report.judged_lessons > 0
    assert not report.faults() and not report.refusals, report
