"""Prints a Rust program that uses every public item of a release, given the folder of that release's rustdoc JSON.

The program calls each function with its released signature, builds and matches each struct and variant, and requires
each trait implementation, Send and Sync included. If it compiles against a later version, so does a user's program.
cargo-semver-checks cannot do this job, because it does not follow re-exports from one crate into another.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Node = Any
# No stable program can name these traits.
UNSTABLE = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}
# Fewer checks than this mean that rustdoc's format has changed, and that items were missed.
FEWEST_CHECKS = 800


def variant_of(node: Node) -> tuple[str, Node]:
    """The name and the content of a Rust enum in JSON."""
    return (node, None) if isinstance(node, str) else next(iter(node.items()))


@dataclass(frozen=True)
class Syntax:
    """Turns the types of one crate back into Rust."""

    crate: Node
    self_type: str = "Self"
    elided: str = "'_"

    def item(self, identifier: int) -> Node:
        return self.crate["index"][str(identifier)]

    def lifetime(self, name: str | None) -> str:
        return self.elided if name in (None, "'_") else str(name)

    def path(self, path: Node) -> str:
        # Rustdoc gives the private module that defines an item, and not the one that exports it.
        crate, *modules, name = self.crate["paths"][str(path["id"])]["path"]
        root = f"std::{modules[0]}" if crate in ("core", "alloc", "std") else crate
        root = "narrowcast" if crate.startswith("narrowcast") or crate == "half" else root
        if not path["args"]:
            return f"{root}::{name}"
        kind, args = variant_of(path["args"])
        if kind == "parenthesized":
            return f"{name}({self.types(args['inputs'])}) -> {self.type(args['output'])}"
        plain = [
            self.lifetime(arg["lifetime"]) if "lifetime" in arg else self.type(arg["type"]) for arg in args["args"]
        ]
        equal = [f"{one['name']} = {self.type(one['binding']['equality']['type'])}" for one in args["constraints"]]
        return f"{root}::{name}<{', '.join(plain + equal)}>"

    def bounds(self, bounds: list[Node]) -> str:
        traits = [self.path(bound["trait_bound"]["trait"]) for bound in bounds if "trait_bound" in bound]
        return " + ".join(traits + [self.lifetime(bound["outlives"]) for bound in bounds if "outlives" in bound])

    def types(self, types: list[Node]) -> str:
        return "".join(f"{self.type(one)}, " for one in types)

    def type(self, node: Node) -> str:
        match variant_of(node or {"tuple": []}):
            case "generic", "Self":
                return self.self_type
            case (("generic" | "primitive"), name):
                return str(name)
            case "resolved_path", path:
                return self.path(path)
            case "borrowed_ref", ref:
                return f"&{self.lifetime(ref['lifetime'])} {'mut ' * ref['is_mutable']}({self.type(ref['type'])})"
            case "raw_pointer", pointer:
                return f"*{'mut' if pointer['is_mutable'] else 'const'} {self.type(pointer['type'])}"
            case "slice", element:
                return f"[{self.type(element)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "tuple", types:
                return f"({self.types(types)})"
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
            case "dyn_trait", traits:
                return "dyn " + " + ".join(self.path(one["trait"]) for one in traits["traits"])
            case "qualified_path", path:
                return f"<{self.type(path['self_type'])} as {self.path(path['trait'])}>::{path['name']}"
        raise NotImplementedError(node)

    def generics(self, *scopes: Node) -> tuple[str, str]:
        """The parameters of nested scopes, and their `where` clause."""
        lifetimes, types, clauses = ["'this"], [], []
        for scope in scopes:
            for param in scope["params"]:
                kind, details = variant_of(param["kind"])
                if kind == "lifetime":
                    lifetimes.append(param["name"])
                elif kind == "const":
                    types.append(f"const {param['name']}: {self.type(details['type'])}")
                elif not details["is_synthetic"]:
                    types.append(f"{param['name']}: {self.bounds(details['bounds'])}")
            for predicate in (one["bound_predicate"] for one in scope["where_predicates"]):
                clauses.append(f"{self.type(predicate['type'])}: {self.bounds(predicate['bounds'])}")
        return f"<{', '.join(lifetimes + types)}>", f"where {', '.join(clauses)}"


def call(syntax: Syntax, path: str, function: Node, *scopes: Node) -> str:
    """A function of the released signature that calls `path`."""
    (params, where), header = syntax.generics(*scopes, function["generics"]), function["header"]
    inputs, output = function["sig"]["inputs"], function["sig"]["output"]
    names, types = [f"a{index}" for index in range(len(inputs))], [syntax.type(node) for _, node in inputs]
    if types and inputs[0][0] == "self" and types[0].startswith("&"):
        # A method's result borrows from `self`, which a free function has to say.
        types[0], syntax = types[0].replace("'_", "'this", 1), replace(syntax, elided="'this")
    arguments = ", ".join(f"{name}: {written}" for name, written in zip(names, types, strict=True))
    return (
        f"{'const ' * header['is_const']}fn check{params}({arguments}) -> {syntax.type(output)} {where} "
        f"{{ {'unsafe ' * header['is_unsafe']}{{ {path}({', '.join(names)}) }} }}"
    )


def implementation(syntax: Syntax, block: Node) -> Iterator[str]:
    trait = block["trait"]
    if block["blanket_impl"] or block["is_negative"] or (trait and trait["path"] in UNSTABLE):
        return
    owner = syntax.type(block["for"])
    syntax = replace(syntax, self_type=owner)
    params, where = syntax.generics(block["generics"])
    if trait:
        yield f"fn check{params}(x: {owner}) -> impl {syntax.path(trait)} {where} {{ x }}"
    for member in map(syntax.item, block["items"]):
        name = member["name"]
        match variant_of(member["inner"]):
            case "function", function if not trait:
                yield call(syntax, f"<{owner}>::{name}", function, block["generics"])
            case "assoc_const", constant if not trait:
                yield f"const _: {syntax.type(constant['type'])} = <{owner}>::{name};"
            case "assoc_type", alias:
                written = f"<{owner} as {syntax.path(trait)}>::{name}"
                yield f"fn check{params}(x: &{written}, to: fn(&{syntax.type(alias['type'])})) {where} {{ to(x) }}"


def fields(syntax: Syntax, path: str, owner: str, item: Node, generics: Node) -> Iterator[str]:
    """Reads each public field of a struct or variant, and builds it if users can."""
    kind, content = variant_of(variant_of(item["inner"])[1]["kind"])
    members = content if kind == "tuple" else content["fields"] if content else []
    public = {one["name"]: syntax.type(one["inner"]["struct_field"]) for one in map(syntax.item, filter(None, members))}
    params, _ = syntax.generics(generics)
    for name, written in public.items():
        body = f"if let {path} {{ {name}: y, .. }} = x {{ to(y) }}"
        yield f"fn check{params}(x: &{owner}, to: fn(&{written})) {{ {body} }}"
    hides_some = None in members or (isinstance(content, dict) and content["has_stripped_fields"])
    if not hides_some and "non_exhaustive" not in item["attrs"]:
        values = ", ".join(f"{name}: todo!()" for name in public)
        yield f"fn check{params}() -> {owner} {{ {path} {{ {values} }} }}"


def enumeration(syntax: Syntax, path: str, owner: str, item: Node) -> Iterator[str]:
    enum = item["inner"]["enum"]
    variants = [syntax.item(one) for one in enum["variants"]]
    for variant in variants:
        yield from fields(syntax, f"{path}::{variant['name']}", owner, variant, enum["generics"])
    arms = [f"{path}::{one['name']} {{ .. }}" for one in variants] + ["_"] * ("non_exhaustive" in item["attrs"])
    yield f"fn check{syntax.generics(enum['generics'])[0]}(x: {owner}) {{ match x {{ {' | '.join(arms)} => {{}} }} }}"
    if all(one["inner"]["variant"]["kind"] == "plain" for one in variants):
        number = -1
        for variant in variants:
            given = variant["inner"]["variant"]["discriminant"]
            number = int(given["value"]) if given else number + 1
            yield f"const _: () = assert!({path}::{variant['name']} as i64 == {number});"


def trait_checks(syntax: Syntax, path: str, trait: Node) -> Iterator[str]:
    supertraits = [bound["trait_bound"]["trait"] for bound in trait["bounds"] if "trait_bound" in bound]
    is_sealed = any("sealed" in one["path"] for one in supertraits)
    for supertrait in (one for one in supertraits if "sealed" not in one["path"]):
        yield f"fn check(x: impl {path}) -> impl {syntax.path(supertrait)} {{ x }}"
    methods = []
    for member in map(syntax.item, trait["items"]):
        match variant_of(member["inner"]):
            case "assoc_const", constant:
                yield f"fn check<T: {path}>() -> {syntax.type(constant['type'])} {{ T::{member['name']} }}"
            case "assoc_type", alias:
                yield f"fn check<T: {path}>(x: T::{member['name']}) -> impl {syntax.bounds(alias['bounds'])} {{ x }}"
            case "function", {"sig": sig}:
                inputs = ", ".join(f"{name}: {syntax.type(node)}" for name, node in sig["inputs"])
                methods.append(f"fn {member['name']}({inputs}) -> {syntax.type(sig['output'])} {{ todo!() }}")
    if not is_sealed:
        yield f"struct Users; impl {path} for Users {{ {' '.join(methods)} }} const _: &dyn {path} = &Users;"
    for one in trait["implementations"]:
        yield from implementation(syntax, syntax.item(one)["inner"]["impl"])


def checks(crates: dict[str, Syntax], syntax: Syntax, item: Node, path: str) -> Iterator[str]:
    """The checks of an item that users know as `path`."""
    match variant_of(item["inner"]):
        case "module", module:
            for member in map(syntax.item, module["items"]):
                use = member["inner"].get("use", {"name": member["name"], "is_glob": False})
                yield from checks(crates, syntax, member, path if use["is_glob"] else f"{path}::{use['name']}")
        case "use", use:
            source = syntax.crate["paths"].get(str(use["id"]))
            if str(use["id"]) in syntax.crate["index"]:
                yield from checks(crates, syntax, syntax.item(use["id"]), path)
            elif other := crates.get(source["path"][0]):
                found = next(key for key, known in other.crate["paths"].items() if known["path"] == source["path"])
                yield from checks(crates, other, other.item(found), path)
            else:
                yield f"use {path};"
        case "function", function:
            yield call(syntax, path, function)
        case "constant", constant:
            yield f"const _: {syntax.type(constant['type'])} = {path};"
        case "type_alias", _:
            yield f"use {path};"
        case "trait", trait:
            yield from trait_checks(syntax, path, trait)
        case (("struct" | "enum") as kind, data):
            owner = f"{path}<{', '.join(param['name'] for param in data['generics']['params'])}>"
            if kind == "enum":
                yield from enumeration(syntax, path, owner, item)
            else:
                yield from fields(syntax, path, owner, item, data["generics"])
            for one in data["impls"]:
                yield from implementation(syntax, syntax.item(one)["inner"]["impl"])
        case kind, _:
            raise NotImplementedError(kind)


def main(folder: Path) -> None:
    crates = {file.stem: Syntax(json.loads(file.read_text())) for file in folder.glob("narrowcast*.json")}
    top = crates["narrowcast"]
    found = list(dict.fromkeys(checks(crates, top, top.item(top.crate["root"]), "narrowcast")))
    if len(found) < FEWEST_CHECKS:
        sys.exit(f"Only {len(found)} checks were found.")
    print("#![allow(warnings)]", *(f"const _: () = {{ {check} }};" for check in found), sep="\n")
    print(f"{len(found)} uses of the released API", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
