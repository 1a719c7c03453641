import pytest

from gdl_kit.gaudi._audit import judge


@pytest.fixture(autouse=True)
def _judge_for_every_release(monkeypatch):
    """These tests expect an audit's default without a card; on one it is the installed release."""
    monkeypatch.setattr(judge, "is_emulated", lambda device: True)
