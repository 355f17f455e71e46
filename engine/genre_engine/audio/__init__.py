"""From a track to the clips that an encoder takes. Only `mel` imports torch."""
