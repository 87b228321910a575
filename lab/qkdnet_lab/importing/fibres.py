"""From the values of a table's row, or of a graph's element, to the network file's settings."""

from typing import Any

from qkdnet_lab.importing.survey import Refused


def link_settings(where: str, values: dict[str, Any]) -> dict[str, Any]:
    settings = {name: values[name] for name in ("name", "length_km", "loss_db") if name in values}
    device = {name: values[name] for name in ("attenuation_db_per_km",) if name in values}
    if ("key_rate_bps" in values) != ("rated_loss_db" in values):
        raise Refused(where, "a rated key rate and a rated loss go together; give both")
    if "key_rate_bps" in values:
        device["rated"] = {
            "key_rate_bps": values["key_rate_bps"],
            "loss_db": values["rated_loss_db"],
        }
    return settings | ({"device": device} if device else {})


def position_of(where: str, values: dict[str, Any]) -> dict[str, float] | None:
    if ("lat" in values) != ("lon" in values):
        raise Refused(where, "a position needs both a latitude and a longitude")
    if "lat" not in values:
        return None
    if abs(values["lat"]) > 90 or abs(values["lon"]) > 180:
        raise Refused(
            where,
            f"latitude {values['lat']:g} and longitude {values['lon']:g} are no place on earth; "
            "give degrees, of at most 90 and 180",
        )
    return {"lat": values["lat"], "lon": values["lon"]}
