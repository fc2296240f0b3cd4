"""The tasks for a Raspberry Pi and for a GPU host, on a lab host whose description says that it is one."""

ADD_PACKAGE = """
mkdir -p /tmp/package/DEBIAN /tmp/nvidia/stable/deb/$(dpkg --print-architecture); cd /tmp/nvidia/stable/deb/*
printf 'Package: nvidia-container-toolkit\\nVersion: 1.20.0-1\\nArchitecture: all\\n' > /tmp/package/DEBIAN/control
dpkg-deb --build /tmp/package toolkit.deb; dpkg-scanpackages . > Packages; touch /tmp/nvidia/gpgkey
echo 'Acquire::AllowInsecureRepositories true; APT::Get::AllowUnauthenticated true;' > /etc/apt/apt.conf.d/99test
"""
REMOVE_PACKAGE = """
dpkg --purge nvidia-container-toolkit
rm -f /etc/apt/apt.conf.d/99test /etc/apt/sources.list.d/nvidia-container-toolkit.list /usr/bin/nvidia-container-runtime
"""


def test_without_consent_a_pi_gets_its_flags_and_the_command_that_is_left(lab, play):
    lab.remote("node2").shell("echo root=/dev/x > /tmp/cmdline.txt")
    output = play("k3s", "raspberry_pi", {"k3s": {"boot_files": {"node2": "/tmp/cmdline.txt"}}})
    assert "node2: k3s needs the memory cgroup" in output
    assert "Run `sudo reboot` there, then `llamaherd up`" in output
    flags = "cgroup_memory=1 cgroup_enable=memory cgroup_enable=cpuset"
    assert lab.exec("node2", "cat /tmp/cmdline.txt").stdout == f"root=/dev/x {flags}\n"


def test_only_a_gpu_host_gets_the_toolkit_and_k3s_restarts_once_for_it(lab, play, site):
    """The package is an empty one, from an unsigned repository on that host."""
    node = lab.remote("node2")
    node.shell(ADD_PACKAGE)
    try:
        gpu = {"hosts": {"node2": {"gpus": [{"uuid": "GPU-1"}]}}}
        play("nvidia_device_plugin", "toolkit", gpu, nvidia_device_plugin_toolkit_repo="file:///tmp/nvidia")
        assert [lab.exec(it, "dpkg -s nvidia-container-toolkit").returncode for it in ("node1", "node2")] == [1, 0]
        node.run(["ln", "-s", "/bin/true", "/usr/bin/nvidia-container-runtime"])
        assert [site("--tags=k3s").count("starting the k3s") for __ in range(2)] == [1, 0]
    finally:
        node.shell(REMOVE_PACKAGE)
        site("--tags=k3s")
