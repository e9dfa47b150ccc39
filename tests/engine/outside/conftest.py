import pytest

from ci_bot.flux.helm import template


@pytest.fixture
def helm_runs(monkeypatch):
    """The arguments of each real run of helm."""
    runs, real = [], template.run_confined

    def counted(program, arguments, *rest, **options):
        runs.append(arguments)
        return real(program, arguments, *rest, **options)

    monkeypatch.setattr(template, "run_confined", counted)
    return runs
