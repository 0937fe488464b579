"""Search that uses what is around a crop: its track, its camera, its neighbours and its time."""
