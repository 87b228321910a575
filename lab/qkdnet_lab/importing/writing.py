"""Lays a draft out as YAML for a person to edit: one line for each node, link and demand."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from qkdnet_lab.importing.drafting import Draft

_EXAMPLES = {
    "device": "{rated: {key_rate_bps: 2000, loss_db: 12}}",
    "auth": "ml-dsa-65",
}


class _Representer(SafeRepresenter):
    def number(self, value: float) -> Any:
        if value.is_integer():
            return self.represent_int(int(value))
        # A reader would take 1.125 to be in doubt.
        text = repr(value) + "0" * bool(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", repr(value)))
        return self.represent_scalar("tag:yaml.org,2002:float", text)

    def word(self, value: str) -> Any:
        """Other programs read these as true and false."""
        is_truth = value.lower() in ("yes", "no", "on", "off", "y", "n")
        return self.represent_scalar("tag:yaml.org,2002:str", value, "'" if is_truth else None)


_Representer.add_representer(float, _Representer.number)
_Representer.add_representer(str, _Representer.word)


def as_yaml(draft: Draft) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, True, 1 << 20
    yaml.representer.sort_base_mapping_type_on_output = False

    def entries(settings: dict[str, Any]) -> str:
        yaml.dump(settings, text := io.StringIO())
        return text.getvalue().strip()[1:-1]

    first, *others = draft.links
    shared = {"protocol": "decoy-bb84"} if not draft.shared else draft.shared
    example_saes = [node["saes"][0] for node in draft.nodes.values()]
    example = {"master": example_saes[0], "slave": example_saes[1], "every_s": 60, "key_bits": 256}
    lines = [
        "nodes:",
        *(f"  {entries({name: node})}" for name, node in draft.nodes.items()),
        "",
        "links:",
        "  - <<: &every_link  # a setting here applies to each link that does not have its own",
        *(f"      {entries({name: value})}" for name, value in shared.items()),
        *(f"      # {name}: {value}" for name, value in _EXAMPLES.items() if name not in shared),
        *(f"    {entries({name: value})}" for name, value in first.items()),
        *(f"  - {{<<: *every_link, {entries(link)}}}" for link in others),
        "",
        "demands:  # the key that applications need, for `qkdnet plan` and for scenarios",
        *([f"  - {{{entries(d)}}}" for d in draft.demands] or [f"  # - {{{entries(example)}}}"]),
    ]
    return "\n".join(lines) + "\n"
