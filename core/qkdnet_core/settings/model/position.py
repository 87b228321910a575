"""Where a node lies, and how long a fibre between two places is."""

import math

from pydantic import Field

from qkdnet_core.settings.fields import Real, Settings

DETOUR_FACTOR = 1.5  # fibre follows roads and railways
_EARTH_RADIUS_KM = 6371.0


class Position(Settings):
    """A place on the earth, in decimal degrees."""

    lat: Real = Field(ge=-90, le=90, description="The latitude: north is positive.")
    lon: Real = Field(ge=-180, le=180, description="The longitude: east is positive.")

    def fibre_km_to(self, other: "Position", detour_factor: float = DETOUR_FACTOR) -> float:
        """The great circle between them, by the haversine formula, lengthened by the detour."""
        near, far = math.radians(self.lat), math.radians(other.lat)
        across = math.sin(math.radians(other.lon - self.lon) / 2) ** 2
        haversine = math.sin((far - near) / 2) ** 2 + math.cos(near) * math.cos(far) * across
        angle = 2 * math.asin(min(1.0, math.sqrt(haversine)))
        return round(detour_factor * _EARTH_RADIUS_KM * angle, 2)
