"""What stands between an object and its cluster: limits, rights, policies and webhooks."""

from ci_bot.engine.validation.grants import Account, Rights, account_of, rights_of
from ci_bot.engine.validation.kyverno import KyvernoTrial, run_kyverno
from ci_bot.kube.apiserver.trials import RBAC, Access, AccessTrial, PodTrial, PodVerdict
