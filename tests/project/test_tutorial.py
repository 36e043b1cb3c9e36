from pathlib import Path

from tests.project.following import follow

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def test_the_tutorial_leads_to_the_cause_and_to_a_confirmed_fix(tmp_path):
    """The fix removes over half of the step, which even a short, noisy run shows."""
    page = TUTORIAL.read_text().replace("-o tuned.json", "--only debugging -o tuned.json")
    page = page.replace("-o after.json", "--threshold 30 -o after.json")
    _, watched, tuned, _, comparison, sizes = follow(page, tmp_path)
    assert "MultiheadAttention" in watched and "! avoidable-cost" in watched
    assert "× faster" in tuned and "kept, identical" in tuned
    assert "set_detect_anomaly(False)" in (tmp_path / "train.py").read_text()
    assert "B is faster." in comparison and "the results are identical" in comparison
    assert "Largest size within 1.00 GiB" in sizes and "batch=" in sizes
