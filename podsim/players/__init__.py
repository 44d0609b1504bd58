"""Step through a collective or a systolic array, in a notebook or in an HTML file.

The engines work out every frame. A page only draws them.
"""

from podsim.players.collective import play_collective
from podsim.players.page import Player
from podsim.players.systolic import play_systolic

__all__ = ["Player", "play_collective", "play_systolic"]
