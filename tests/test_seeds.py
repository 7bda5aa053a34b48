import importlib

from hypothesis import given
from hypothesis import strategies as st


def test_a_property_meets_the_same_examples_whatever_has_been_imported(tmp_path, monkeypatch):
    runs = []

    @given(st.lists(st.text(), min_size=20))
    def collect(texts):
        runs[-1].append(texts)

    monkeypatch.syspath_prepend(tmp_path)
    for name in "herons", "otters":
        (tmp_path / f"{name}.py").write_text(f"WORDS = {[f'{name} {number}' for number in range(500)]}")
        importlib.invalidate_caches()
        importlib.import_module(name)
        runs.append([])
        collect()
    assert runs[0] == runs[1]
