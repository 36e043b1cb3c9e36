from pathlib import Path

from tests.project.following import follow

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def test_the_tutorial_leads_to_the_line_and_to_a_confirmed_fix(tmp_path):
    """The fix removes over 90% of the fixed cost, which even a short, noisy run shows."""
    page = TUTORIAL.read_text().replace("-o before.json", "--quick -o before.json")
    page = page.replace("-o after.json", "--quick --threshold 50 -o after.json")
    _, first_run, _, comparison, plan = follow(page, tmp_path)
    assert "audio.py:9 " in first_run and "! fixed-cost-dominates" in first_run
    verdicts = comparison.partition("From A to B")[2].split(",")[0]
    assert "fixed -" in verdicts and "(faster)" in verdicts
    assert "Largest size within 512 MiB and 20.0 ms" in plan and "clips=" in plan
