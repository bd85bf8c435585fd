"""Short names for variants, in legends and in the heads of columns."""

from collections.abc import Collection, Mapping

from abstract_play.support.errors import UserError


def labels_for(variants: Collection[str], names: Mapping[str, str]) -> dict[str, str]:
    """Each variant's label: the user's, or else its words less those that all the variants share."""
    shared = set.intersection(*(set(variant.split()) for variant in variants))
    short = {variant: " ".join(word for word in variant.split() if word not in shared) for variant in variants}
    return {variant: names.get(variant) or short[variant] or variant for variant in variants}


def checked_names(names: Mapping[str, str], variants: Collection[str]) -> dict[str, str]:
    """The user's names by variant, whatever the letter case, spacing and order of a variant's words."""

    def words(variant: str) -> frozenset[str]:
        return frozenset(variant.casefold().split())

    known = {words(variant): variant for variant in variants}
    if unknown := [variant for variant in names if words(variant) not in known]:
        raise UserError(f"No run is of the variant {unknown[0]!r}. They are {', '.join(map(repr, sorted(variants)))}.")
    return {known[words(variant)]: name for variant, name in names.items()}
