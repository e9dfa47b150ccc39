"""What a forge's client keeps from one job to the next, and what it reports of rate limits."""

from collections.abc import Mapping


class Memory:
    """This one keeps nothing, as suits a single command. The service's is in Valkey."""

    def recall(self, key: str) -> bytes | None:
        return None

    def remember(self, key: str, value: bytes, seconds: float) -> None:
        pass

    def forget(self, key: str) -> None:
        pass

    def note_answer(self, verb: str, headers: Mapping[str, str]) -> None:
        """The headers tell how much of the rate limit is left."""


FORGETFUL = Memory()
