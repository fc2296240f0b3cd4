"""What a GPU's identifiers imply. PCI device numbers are hexadecimal, as lspci -nn prints them."""

from __future__ import annotations

VENDORS = {"10de": "nvidia", "1002": "amd", "8086": "intel"}

# SoC: (family, compute capability, peak GB/s of its slowest module)
JETSON_SOCS = {
    "tegra210": ("Jetson Nano or TX1", "5.3", 25.6),
    "tegra186": ("Jetson TX2", "6.2", 51.2),
    "tegra194": ("Jetson Xavier", "7.2", 59.7),
    "tegra234": ("Jetson Orin", "8.7", 34.0),
    "tegra264": ("Jetson Thor", "11.0", 273.0),
}
# Module number: (name, peak GB/s)
JETSON_MODULES = {
    "p3448": ("Jetson Nano", 25.6),
    "p3668": ("Jetson Xavier NX", 59.7),
    "p2888": ("Jetson AGX Xavier", 136.5),
    "p3767-0000": ("Jetson Orin NX", 102.4),
    "p3767-0001": ("Jetson Orin NX", 102.4),
    "p3767-0003": ("Jetson Orin Nano", 68.0),
    "p3767-0004": ("Jetson Orin Nano", 34.0),
    "p3767-0005": ("Jetson Orin Nano", 68.0),
    "p3701": ("Jetson AGX Orin", 204.8),
    "p3834": ("Jetson AGX Thor", 273.0),
}

# (first device, last device, compute capability), for when the driver is missing or too old to say.
NVIDIA_GENERATIONS = [
    (0x0FC0, 0x0FFF, "3.0"),
    (0x1000, 0x103F, "3.5"),
    (0x1180, 0x11FF, "3.0"),
    (0x1280, 0x12BF, "3.5"),
    (0x1340, 0x13BF, "5.0"),
    (0x13C0, 0x143F, "5.2"),
    (0x15F0, 0x15FF, "6.0"),
    (0x17C0, 0x17FF, "5.2"),
    (0x1B00, 0x1D7F, "6.1"),
    (0x1D80, 0x1DBF, "7.0"),
    (0x1E00, 0x1FFF, "7.5"),
    (0x2080, 0x20FF, "8.0"),
    (0x2180, 0x21FF, "7.5"),
    (0x2200, 0x22FF, "8.6"),
    (0x2300, 0x233F, "9.0"),
    (0x2400, 0x25FF, "8.6"),
    (0x2680, 0x28FF, "8.9"),
    (0x2B80, 0x2DFF, "12.0"),
]

# Their "VRAM" is only a slice of system memory.
AMD_INTEGRATED = {
    *("9874", "98e4", "15d8", "15dd", "15e7", "1636", "1638", "164c", "163f", "1435", "1506"),
    *("164e", "1681", "15bf", "15c8", "1900", "1901", "13c0", "150e", "1114", "1586"),
}
INTEL_INTEGRATED_SLOT = "0000:00:02.0"

# Peak GB/s of common cards. Where one number covers several products, this is the slowest of them.
GB_PER_S = {
    "10de:1b06": 484.0,  # GTX 1080 Ti
    "10de:1b38": 346.0,  # Tesla P40
    "10de:1b80": 320.0,  # GTX 1080
    "10de:1b81": 256.0,  # GTX 1070
    "10de:1c03": 192.0,  # GTX 1060 6 GB
    "10de:15f8": 732.0,  # Tesla P100 16 GB
    "10de:1eb8": 320.0,  # Tesla T4
    "10de:20b0": 1555.0,  # A100 SXM 40 GB
    "10de:20b2": 2039.0,  # A100 SXM 80 GB
    "10de:2204": 936.0,  # RTX 3090
    "10de:2206": 760.0,  # RTX 3080
    "10de:2484": 448.0,  # RTX 3070
    "10de:2503": 360.0,  # RTX 3060 12 GB
    "10de:2504": 360.0,  # RTX 3060 12 GB
    "10de:2330": 3350.0,  # H100 SXM
    "10de:2335": 4800.0,  # H200 SXM
    "10de:2684": 1008.0,  # RTX 4090
    "10de:27b8": 300.0,  # L4
    "10de:2b85": 1792.0,  # RTX 5090
    "1002:67b1": 320.0,  # R9 290, 390
    "1002:67df": 211.0,  # RX 470 to 590
    "1002:687f": 410.0,  # Vega 56, 64
    "1002:73bf": 512.0,  # RX 6800 to 6900 XT
    "1002:744c": 576.0,  # RX 7900 GRE to XTX
    "8086:56a0": 512.0,  # Arc A770
}
