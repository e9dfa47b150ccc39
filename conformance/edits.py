"""Seeded edits, as people make them. Each changes `files`, and says in words what it did."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from random import Random

import yaml

Tree = dict[str, str]
# Nothing, if the tree has no place for it.
Edit = Callable[[Tree, Random], str]

_PAIR = re.compile(r"( *(?:- )?)([\w./-]+):( .+)?$")
_SEPARATOR = "---\n"
_INDEX = "kustomization.yaml"
_ALTERNATIVES = [
    ("true", "false"),
    ("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"),
    ("RollingUpdate", "Recreate", "OnDelete"),
    ("ReadWriteOnce", "ReadWriteMany"),
    ("Deployment", "StatefulSet", "DaemonSet"),
    ("deployment", "statefulset", "daemonset"),
    ("ConfigMap", "Secret"),
    ("Role", "ClusterRole"),
    ("Never", "OnFailure", "Always"),
    ("baseline", "restricted", "privileged"),
    ("Prefix", "Exact"),
    ("TCP", "UDP"),
    ("Revision", "ChartVersion"),
    ("add", "replace", "remove"),
    ("Opaque", "kubernetes.io/tls"),
    ("Namespaced", "Cluster"),
    ("blue", "red", "green"),
]
# What people add below a line that matches. Some of it is right, and some only looks so.
_ADDITIONS = {
    r"prune: ": (
        *("force: true", "wait: true", "suspend: true", "targetNamespace: default"),
        *("namePrefix: new-", "deletionPolicy: Orphan", "serviceAccountName: deployer"),
        *("commonMetadata: {labels: {app: all}}", "dependsOn: [{name: infra}]"),
        "healthChecks: [{apiVersion: apps/v1, kind: Deployment, name: web, namespace: default}]",
    ),
    r"releaseName: ": (
        *("targetNamespace: default", "storageNamespace: default", "upgrade: {force: true}"),
        *("driftDetection: {mode: enabled}", "upgrade: {remediation: {retries: 1}}"),
        *("commonMetadata: {labels: {team: a}}", "dependsOn: [{name: cache}]", "suspend: true"),
    ),
    r"image: \S": (
        *("imagePullPolicy: Always", "securityContext: {privileged: true}", "args: [--port, 80]"),
        *("readinessProbe: {httpGet: {port: http}}", "livenessProbe: {periodSeconds: 5}"),
        *("lifecycle: {preStop: {sleep: {seconds: 45}}}", "command: [sh, -c, 'echo ${HOME}']"),
    ),
    r"(serviceAccountName|restartPolicy): ": (
        *("terminationGracePeriodSeconds: 5", "hostNetwork: true", "nodeSelector: {disk: ssd}"),
        *("activeDeadlineSeconds: 60", "runtimeClassName: gvisor", "dnsPolicy: None"),
    ),
    r"replicas: ": ("strategy: {type: Recreate}", "revisionHistoryLimit: 2", "paused: true"),
    r"accessModes: ": ("storageClassName: fast", "volumeMode: Block"),
    r"type: (ClusterIP|Opaque)": ("clusterIP: None", "immutable: true"),
    r"resources:$": (
        *("namePrefix: new-", "commonLabels: {team: a}", "commonAnnotations: {team: a}"),
        *("generatorOptions: {disableNameSuffixHash: true}", "labels: [{pairs: {team: a}}]"),
    ),
    r"(?<=^  )name: ": (
        *("labels: {team: a}", "labels: {version: 1.0}", "annotations: {note: 'a: b'}"),
        *(
            f"annotations: {{kustomize.toolkit.fluxcd.io/{each}}}"
            for each in ("prune: disabled", "force: enabled", "ssa: IfNotPresent", "ssa: Ignore")
        ),
        "annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}",
        "annotations: {helm.sh/resource-policy: keep}",
    ),
}


def edited(files: Tree, chance: Random, versions: dict[str, list[str]]) -> tuple[Tree, str]:
    """A new tree whose YAML parses. `versions` has those of each chart that is served."""
    weights: dict[Edit, int] = {
        _slip: 30,
        _other_value: 16,
        _addition: 16,
        _rename: 10,
        _drop_block: 6,
        _drop_document: 4,
        _drop_file: 2,
        _move_document: 4,
        _move_file: 2,
        _copy: 4,
        _reorder: 1,
        lambda tree, _: _other_version(tree, chance, versions): 10,
    }
    while True:
        tree = dict(files)
        edits = chance.choices(
            list(weights), list(weights.values()), k=chance.choice([1] * 7 + [2])
        )
        words = [edit(tree, chance) for edit in edits]
        if (
            all(words)
            and tree != files
            and all(_parses(n, t) for n, t in tree.items() - files.items())
        ):
            return tree, "; ".join(words)


def _parses(name: str, text: str) -> bool:
    try:
        return "/templates/" in name or bool(list(yaml.compose_all(text, yaml.CSafeLoader)))
    except yaml.YAMLError:
        return False


def _names(files: Tree) -> list[str]:
    """Copies of a fleet share a cluster, so the root of each stays as it is."""
    return sorted(name for name in files if "flux-system/" not in name and name != ".ci-bot.yaml")


def _manifests(files: Tree) -> list[str]:
    plain = (name for name in _names(files) if not name.endswith(_INDEX))
    return [name for name in plain if "\nkind: " in files[name] and not name.startswith("charts/")]


def _pick_line(files: Tree, chance: Random, pattern: str = "") -> tuple[str, int, str] | None:
    lines = [
        (name, number, line)
        for name in _names(files)
        for number, line in enumerate(files[name].splitlines())
        if _PAIR.match(line) and re.search(pattern, line)
    ]
    return chance.choice(lines) if lines else None


def _rewrite(files: Tree, chance: Random, pattern: str, new: Callable[[str], str]) -> str:
    if not (picked := _pick_line(files, chance, pattern)):
        return ""
    name, number, line = picked
    lines = files[name].splitlines()
    lines[number] = new(line)
    files[name] = "\n".join(lines) + "\n"
    return f"{name}:{number + 1} {line!r} -> {lines[number]!r}"


def _parts(line: str) -> tuple[str, str, str]:
    match = _PAIR.match(line)
    assert match
    return match[1], match[2], (match[3] or "").strip()


def _slip(files: Tree, chance: Random) -> str:
    def slipped(line: str) -> str:
        indent, key, value = _parts(line)
        cut = chance.randrange(len(key))
        lines = ["", f"  {line}", line.removeprefix("  ")]
        lines += [f"{indent}{key[:cut]}{key[cut + 1 :]}: {value}", f"{indent}{key}s: {value}"]
        if value not in ("", "|"):
            values = [f"{value}x", value[:-1], value.upper(), f'"{value}"', value.strip('"')]
            values += ["7", "0", "true", '""', "null", "other", "${UNSET}", "[a]", "1.10", "no"]
            lines += [f"{indent}{key}: {each}" for each in values]
        return chance.choice(lines)

    return f"slip: {_rewrite(files, chance, '', slipped)}"


def _other_value(files: Tree, chance: Random) -> str:
    words = chance.choice(_ALTERNATIVES)
    word = rf"(?<=[ \[\"])({'|'.join(words)})(?=[\]\"]?$)"
    number = r"(?<=[ :.\"])\d+(?=([MG]i|m|s)?\"?$)"

    def scaled(match: re.Match[str]) -> str:
        old = int(match[0])
        # Every replica is a pod that the rig must run.
        return str(chance.choice([old + 1, old * 2, old // 2, *[old * 10] * (old > 5)]))

    if chance.random() < 0.5:
        said = _rewrite(files, chance, word, lambda line: re.sub(word, chance.choice(words), line))
    else:
        said = _rewrite(files, chance, number, lambda line: re.sub(number, scaled, line))
    return said and f"value: {said}"


def _addition(files: Tree, chance: Random) -> str:
    anchor, addition = chance.choice([(k, one) for k, some in _ADDITIONS.items() for one in some])

    def extended(line: str) -> str:
        indent, _, value = _parts(line)
        added = " " * len(indent) + addition
        return f"{line}\n{added}" if value else f"{added}\n{line}"

    said = _rewrite(files, chance, "^" * anchor.endswith("$") + anchor, extended)
    return said and f"addition: {said}"


def _other_version(files: Tree, chance: Random, versions: dict[str, list[str]]) -> str:
    if not versions:
        said = _rewrite(
            files, chance, r"^version: \d", lambda line: f"{line[:-1]}{chance.randrange(10)}"
        )
    else:
        served = chance.choice(list(versions.values()))
        pattern = rf"(version|tag): ({'|'.join(served)})$"
        new = chance.choice([*served, *served, "9.9.9", f"{served[-1][0]}.x"])
        said = _rewrite(files, chance, pattern, lambda line: f"{line.partition(':')[0]}: {new}")
    return said and f"version: {said}"


def _rename(files: Tree, chance: Random) -> str:
    if not (picked := _pick_line(files, chance, r"[nN]ame: [a-z][\w-]+$")):
        return ""
    name, _, line = picked
    old = _parts(line)[2]
    where = chance.choice(["its file", "its folder", "every file"])
    prefix = {"its file": name, "its folder": str(PurePosixPath(name).parent)}.get(where, "")
    for each in _names(files):
        if each.startswith(prefix):
            files[each] = re.sub(rf"(?<=: ){old}$", f"{old}-new", files[each], flags=re.M)
    return f"rename: {old} of {name}, in {where}"


def _drop_block(files: Tree, chance: Random) -> str:
    if not (picked := _pick_line(files, chance, r":$|^ *- ")):
        return ""
    name, start, line = picked
    lines, end = files[name].splitlines(keepends=True), start + 1
    deeper = " " * (len(line) - len(line.lstrip()) + 1)
    while end < len(lines) and lines[end].startswith(deeper):
        end += 1
    files[name] = "".join(lines[:start] + lines[end:])
    return f"deletion: {name}:{start + 1} {line!r} and what is below it"


def _pick_document(files: Tree, chance: Random) -> tuple[str, str]:
    pairs = [(name, each) for name in _manifests(files) for each in files[name].split(_SEPARATOR)]
    return chance.choice(pairs)


def _title(document: str) -> str:
    return "/".join(re.findall(r"^(?:kind|  name): (.*)", document, flags=re.M)[:2])


def _remove(files: Tree, name: str, document: str) -> None:
    if rest := [each for each in files[name].split(_SEPARATOR) if each != document]:
        files[name] = _SEPARATOR.join(rest)
    else:
        del files[name]
        _relist(files, name, "")


def _relist(files: Tree, name: str, new: str) -> None:
    path = PurePosixPath(name)
    if (index := str(path.with_name(_INDEX))) in files:
        files[index] = files[index].replace(f"  - {path.name}\n", new and f"  - {new}\n")


def _drop_document(files: Tree, chance: Random) -> str:
    name, document = _pick_document(files, chance)
    _remove(files, name, document)
    return f"deletion: {_title(document)} of {name}"


def _drop_file(files: Tree, chance: Random) -> str:
    name = chance.choice(_manifests(files))
    _relist(files, name, "")
    if chance.random() < 0.3:
        return f"deletion: {name} from its list"
    del files[name]
    return f"deletion: {name}"


def _move_document(files: Tree, chance: Random) -> str:
    (name, document), target = _pick_document(files, chance), chance.choice(_manifests(files))
    if target == name:
        return ""
    _remove(files, name, document)
    files[target] += _SEPARATOR + document
    return f"move: {_title(document)} from {name} to {target}"


def _move_file(files: Tree, chance: Random) -> str:
    name = chance.choice(_manifests(files))
    path = PurePosixPath(name)
    new = chance.choice([f"{path.stem}.yml", f"more/{path.name}", f"{path.name}.off"])
    files[str(path.parent / new)] = files.pop(name)
    _relist(files, name, new)
    return f"move: {name} to {new}"


def _copy(files: Tree, chance: Random) -> str:
    name, document = _pick_document(files, chance)
    if chance.random() < 0.75:
        target, copy = name, re.sub(r"^(  name: .*)", r"\1-copy", document, count=1, flags=re.M)
    else:
        target, copy = chance.choice(_manifests(files)), document
    files[target] += _SEPARATOR + copy
    return f"copy: {_title(document)} of {name}, as {_title(copy)} in {target}"


def _reorder(files: Tree, chance: Random) -> str:
    name = chance.choice(_manifests(files))
    files[name] = "# Sorted.\n" + _SEPARATOR.join(reversed(files[name].split(_SEPARATOR)))
    return f"reorder: {name}"
