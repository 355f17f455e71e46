import re
from pathlib import Path

import pytest

from genretui import api
from scripts.settings_reference import PAGE, reference

ROOT = Path(__file__).parents[1]


def test_the_settings_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run python -m scripts.settings_reference"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("page", "says"), [("presets.md", "{} *runs*"), ("getting-started.md", "its {} runs")])
def test_the_example_preset_has_the_size_that_the_page_says(page, says, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("data/gtzan", "music"):
        (tmp_path / folder).mkdir(parents=True)
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    (tmp_path / "example.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1])
    assert says.format(len(api.load_preset(tmp_path / "example.toml").runs())) in text
