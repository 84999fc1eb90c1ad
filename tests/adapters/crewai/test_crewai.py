"""CrewAI cannot share an environment with the other frameworks, so it is run alone."""

from tests.adapters.conformance import Inline, runs_of
from tests.adapters.frameworks import CREWAI


class TestInline(Inline):
    rig = runs_of([CREWAI])
