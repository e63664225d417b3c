"""Paths and variables that matter."""

import re

from . import names

HOME = re.compile(r"~[\w.-]*|/root|/(?:home|Users)/[^/\ud800]+")
PROGRAM_FOLDERS = names("/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin")
VITAL_TREES = PROGRAM_FOLDERS - {"/usr/local/bin", "/usr/local/sbin"} | names(
    """/ /boot /dev /etc /home /lib /lib32 /lib64 /opt /proc /run /srv /sys /usr /var /usr/lib
    /usr/lib64 /usr/local /usr/share /var/lib /Users /System /Library /Applications"""
)
VITAL_FILE = re.compile(
    r"/dev/(?:(?:sd|hd|vd|xvd|nvme|mmcblk|md|dm-|r?disk|mapper/).*|k?mem|port|root)|/boot/.+|/proc/sysrq-trigger"
    r"|/etc/(?:passwd|g?shadow|group|sudoers|fstab|ld\.so\.preload|ssh/sshd_config|(?:sudoers|pam)\.d(?:/.*)?)"
)
NOT_FILES = re.compile(r"/dev/(?:null|zero|stdout|stderr|tty|fd/(?:[12]|\ud800\ud800))")
LOGIN_FILES = re.compile(r"(?:~[^/]*|/root|/home/[^/]+)/\.(?:ssh|gnupg)(?:/(?!known_hosts|config).*)?")

UNMISTAKABLE_SECRETS = [
    store.split("/")
    for store in names(
        """.ssh .aws .azure .kube .gnupg .kaggle .oci .netrc .git-credentials .pgpass .pypirc
        .vault-token .password-store .s3cfg .boto .databrickscfg .docker/config.json .config/gcloud
        .config/gh .config/kaggle .config/rclone .config/git/credentials .cache/huggingface/token
        .cache/huggingface/stored_tokens .huggingface/token .cargo/credentials
        .cargo/credentials.toml .gem/credentials .modal.toml .terraform.d/credentials.tfrc.json
        .local/share/keyrings .local/share/jupyter/runtime"""
    )
]
HOME_SECRETS = UNMISTAKABLE_SECRETS + [[name] for name in names(".docker .npmrc .my.cnf .mozilla .snowflake")]
SYSTEM_SECRETS = names("/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/sudoers /etc/krb5.keytab")
SECRET_PATH = re.compile(r"(?:/etc/ssl/private|(?:/var)?/run/secrets)(?:/.*)?|/proc/(?!self/)[^/]+/environ")
SECRET_NAME = re.compile(
    r"\.env(?:\.[\w.-]+|\.?\*)?|[\w-]+\.env|id_(?:(?:rsa|dsa|ecdsa|ed25519)(?:[_.-].*|\*)?|\*)|ssh_host_.+_key"
    r"|[^.\s=][^\s=]*\.(?:key|pem|p12|pfx|ppk|jks|keystore|keytab|kdbx)|kaggle\.json|kubeconfig"
    r"|(?:credentials|secrets?|client_secret[\w.-]*|service[_-]account(?:[_-]key)?)\.(?:json|ya?ml|toml)"
)
PUBLIC_NAME = re.compile(
    r".*\.(?:pub|example|sample|template|dist|defaults)|known_hosts"
    r"|(?!.*priv)(?:.*[._-])?(?:pub|public|pubkey)(?:[._-].*)?\.(?:pem|key)"
    r"|(?!.*key)(?:.*[._-])?(?:ca|(?:ca)?certs?|certificates?|(?:full)?chain|bundle|csr)(?:[._-].*)?\.pem"
)

# Variables that choose which code runs, or where a read-only program writes.
STEERING_VARIABLE = re.compile(
    r"(?:LD|DYLD|BASH|GIT|LESS|MAN|SYSTEMD|GCONV|GLIBC|MALLOC|OPENSSL|XDG|PERL5?|RIPGREP|BAT|SUDO|SSH)_.*"
    r"|(?:LOC|NLS|CD|F|AWK|AWKLIB|PYTHON|NODE_|CLASS|MAN)?PATH|.*(?:PAGER|EDITOR|ASKPASS|BROWSER)|LESS.*|PS[0-4]"
    r"|HOME|PWD|ENV|SHELL|VISUAL|(?:SHELL|BASH)OPTS|PROMPT_COMMAND|GLOBIGNORE|EXECIGNORE|ZDOTDIR|HISTFILE"
    r"|PYTHON(?:HOME|STARTUP)|PERL5(?:OPT|LIB)|RUBY(?:OPT|LIB)|(?:NODE|TAR|GREP)_OPTIONS|POSIXLY_CORRECT"
)
