"""The parts of the built-in sky that files of format 1 do not store, since they were fixed then."""

FORMAT_1_SKY = {
    "matter": {"feedback": 0.2, "puffing": 0.0, "assembly_bias": 0.0},
    "relation": {
        "height_offset": 0.0,
        "pivot_offset": 0.0,
        "massive_slope_offset": 0.0,
        "subhalo_amplitude": 0.17,
        "subhalo_evolution": 0.0,
        "subhalo_slope": 0.9,
        "satellite_concentration": 4.0,
        "satellite_reach": 1.3,
        "quenching_mass": 13.0,
        "satellite_quenching": 0.7,
        "central_quenching": 0.0,
        "red_magnitudes": (-20.5, -20.48, -20.35, -20.03, -19.5, -19.0, -18.9, -18.9),
        "blue_magnitudes": (-19.83, -20.27, -20.76, -21.22, -21.27, -21.09, -20.94, -20.8),
        "red_slope": 2.3,
        "blue_slope": 1.51,
        "dwarf_slopes": (2.5, 1.5),
    },
}
