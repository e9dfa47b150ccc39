"""What a branch's protection and rulesets ask of a merge."""

from urllib.parse import quote

from ci_bot.core.objects import Json, list_at, text_at, value_at
from ci_bot.forges.errors import tolerating
from ci_bot.forges.github.api import Api


class Protection:
    """All but one of its parts can be read without being an administrator."""

    def __init__(self, api: Api, branch: str) -> None:
        self._api, self._branch = api, quote(branch)
        self._rules: list[Json] = []
        with tolerating(403, 404):  # a plan or a server without rulesets
            self._rules = list(api.pages(f"/rules/branches/{self._branch}"))

    def requires(self, name: str) -> bool:
        branch = self._api.call("GET", f"/branches/{self._branch}")
        names = list(list_at(branch, "protection", "required_status_checks", "contexts"))
        for rule in self._rules:
            checks = list_at(rule, "parameters", "required_status_checks")
            names += [text_at(check, "context") for check in checks]
        return name.lower() in map(str.lower, names)

    def has_queue(self) -> bool:
        return any(rule.get("type") == "merge_queue" for rule in self._rules)

    def wants_up_to_date(self) -> bool:
        policy = "parameters", "strict_required_status_checks_policy"
        if any(value_at(rule, *policy) for rule in self._rules):
            return True
        with tolerating(403, 404):
            path = f"/branches/{self._branch}/protection/required_status_checks"
            return bool(self._api.call("GET", path).get("strict"))
        return False
