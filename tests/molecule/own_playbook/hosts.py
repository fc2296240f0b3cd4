from llamaherd.lab import WARM, Host, Spec

SPEC = Spec([Host("controller", ["controller"], WARM), Host("node1", image=WARM, cpus=[0])], prebuilt=True)

# A login that may not use sudo, and a root password for each host.
_ADD_LOGIN = """
useradd --create-home --password '*' admin; cp -r /home/ops/.ssh /home/admin/; chown -R admin: /home/admin
echo "root:$1" | chpasswd
"""


def prepare(lab):
    for host in lab.addresses:
        lab.remote(host).shell(_ADD_LOGIN, f"hush-{host}")
