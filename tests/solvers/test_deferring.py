"""Imports that are put off."""

import sys

from handspring.solvers import deferring


def test_a_module_is_loaded_at_its_first_use_and_as_usual_afterwards(tmp_path, monkeypatch):
    (tmp_path / "slow_package").mkdir()
    (tmp_path / "slow_package/__init__.py").touch()
    (tmp_path / "slow_package/part.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(deferring, "UNUSED", ("slow_package", "slow_package.part"))
    with deferring.deferring_imports():
        import slow_package.part as part
        from slow_package import part as again
    assert "slow_package" not in sys.modules
    assert part.ANSWER == again.ANSWER == 42
    assert sys.modules["slow_package.part"].__file__ == str(tmp_path / "slow_package/part.py")
