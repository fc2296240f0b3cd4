"""What preflight has to say, gathered so that the user hears all of it at once."""

from collections.abc import Iterable


class Findings:
    """Sentences about hosts. One that holds for several hosts is said once."""

    def __init__(self) -> None:
        self._hosts: dict[str, list[str]] = {}

    def add(self, host: str, sentences: Iterable[str]) -> None:
        for sentence in sentences:
            hosts = self._hosts.setdefault(sentence, [])
            if host not in hosts:
                hosts.append(host)

    def lines(self) -> list[str]:
        return [f"{', '.join(hosts)}: {sentence}" for sentence, hosts in self._hosts.items()]


def refusal_text(problems: list[str]) -> str:
    count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
    return "\n".join([f"{count} to fix first:", *(f"- {problem}" for problem in problems)])
