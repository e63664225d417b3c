"""Programs whose name alone says what they do."""

from ..results import Verdict
from . import by_name, names

OBSERVE = Verdict("observe", "only reads")
USE = Verdict("use", "runs a program")
WRITE = Verdict("modify", "changes files")
REMOVE = Verdict("modify", "removes files")
SIGNAL = Verdict("service-control", "signals a process", "signal")
SERVICE = Verdict("service-control", "controls a service", "service")
CONTAINER = Verdict("service-control", "controls containers", "container")
SYSTEM_PACKAGE = Verdict("package-install", "changes system packages", "system-package", needs_root=True)
PRIVILEGE = Verdict("privilege", "runs as another user", "privilege")
ADMINISTER = Verdict("privilege", "changes system settings", "privilege", needs_root=True)
POWER = Verdict("critical", "stops or restarts the machine")
ERASE = Verdict("critical", "erases a disk")
UNREADABLE = Verdict("unknown", "runs commands that cannot be read in advance")


def login(*secrets: str) -> Verdict:
    return Verdict("credential", "uses saved credentials", secrets=secrets)


SSH = login("~/.ssh")

PROGRAMS = by_name(
    {
        """python pypy ipython jupyter jupyter-lab jupyter-notebook jupyter-nbconvert jupytext
        papermill voila pytest py.test tox nox coverage mypy pyright pylint flake8 ruff black isort
        pre-commit sphinx-build mkdocs quarto cython tensorboard torchrun accelerate deepspeed
        mpirun mpiexec ray dask mlflow streamlit gradio uvicorn gunicorn flask django-admin celery
        alembic scrapy spacy yolo optuna snakemake nextflow dbt airflow ollama spark-submit
        spark-shell pyspark hadoop hdfs r rscript julia octave matlab node nodejs deno tsc ts-node
        eslint prettier jest vite webpack ruby rake perl php lua java javac jar scala sbt kotlinc
        mvn gradle ant dotnet swift ghc zig rustc rustfmt gofmt make gmake cmake ctest ninja meson
        bazel scons just autoconf automake autoreconf libtool pkg-config cc c++ gcc g++ gfortran
        clang clang++ nvcc hipcc mpicc as ld ar ldd flex bison m4 swig protoc gdb lldb valgrind perf
        nsys ncu gpustat nvtop rocm-smi shellcheck sqlite duckdb psql mysql mongosh redis-cli
        pg_dump ffmpeg ffprobe sox soxi convert magick identify montage exiftool dot gnuplot pandoc
        latex pdflatex xelatex latexmk bibtex pdftotext pdfinfo pdftoppm tesseract gs gdalinfo
        gdal_translate gdalwarp ogr2ogr ogrinfo h5dump h5ls ncdump samtools bcftools bedtools bwa
        blastn fastqc csvlook csvcut csvstat csvgrep xsv mlr datamash xmllint bat man info openssl
        ping traceroute dig nslookup host whois nc ncat telnet http hg svn git-lfs dvc terraform
        tofu ansible ansible-playbook curl fc-list shopt sync getent squeue sinfo sacct module""": USE,
        """mkdir touch cp mv ln install chmod chown chgrp chattr setfacl tee dd truncate fallocate
        mktemp mkfifo split csplit patch rename rsync tar bsdtar cpio zip unzip gzip gunzip pigz
        bzip2 bunzip2 xz unxz zstd unzstd lz4 7z 7za 7zr rar unrar dos2unix unix2dos sponge strip
        mogrify virtualenv vi vim nvim nano emacs ed fc-cache""": WRITE,
        "wget aria2c axel gdown yt-dlp youtube-dl": Verdict("modify", "downloads files"),
        "rm rmdir unlink shred trash": REMOVE,
        "kill pkill killall skill": SIGNAL,
        "renice": SIGNAL._replace(reason="changes a process's priority"),
        "nginx apachectl apache2ctl pg_ctlcluster update-rc.d chkconfig": SERVICE,
        "at batch sbatch scancel qsub qdel": SERVICE._replace(reason="changes scheduled jobs"),
        """docker docker-compose podman podman-compose nerdctl buildah ctr crictl lxc incus
        singularity apptainer minikube kind virsh""": CONTAINER,
        "add-apt-repository apt-add-repository apt-key dpkg-reconfigure update-alternatives": SYSTEM_PACKAGE,
        """useradd userdel usermod adduser deluser groupadd groupdel groupmod addgroup chpasswd
        gpasswd visudo modprobe insmod rmmod iptables ip6tables nft ufw firewall-cmd setcap
        setenforce swapon swapoff losetup umount cryptsetup fsck e2fsck update-grub locale-gen""": ADMINISTER,
        "passwd chsh newgrp sudoedit": PRIVILEGE._replace(reason="changes an account or acts as another"),
        "reboot shutdown halt poweroff kexec init telinit": POWER,
        """mkfs mke2fs mkswap mkdosfs wipefs blkdiscard fdisk sfdisk cfdisk gdisk sgdisk parted
        lvremove vgremove pvremove pvcreate grub-install""": ERASE,
        "ssh scp sftp ssh-add ssh-copy-id ssh-keygen sshfs autossh mosh": SSH,
        "aws sam eksctl s5cmd": login("~/.aws"),
        "gcloud gsutil bq": login("~/.config/gcloud"),
        "az azcopy": login("~/.azure"),
        "kubectl helm oc k9s": login("~/.kube"),
        "gh": login("~/.config/gh"),
        "kaggle": login("~/.kaggle", "~/.config/kaggle"),
        "gpg": login("~/.gnupg"),
        "pass": login("~/.password-store", "~/.gnupg"),
        "vault": login("~/.vault-token"),
        "rclone": login("~/.config/rclone"),
        "s3cmd": login("~/.s3cfg"),
        "oci": login("~/.oci"),
        "databricks": login("~/.databrickscfg"),
        "secret-tool keyring": login("~/.local/share/keyrings"),
        "source .": UNREADABLE._replace(reason="runs a script"),
    }
)

# With one of these options, or with no arguments where "" is listed, the program only reports.
REPORTING = by_name(
    {
        "kill": "-l -L --list",
        "unzip": "-l -t -p -Z",
        "gzip gunzip bzip2 bunzip2 xz unxz zstd pigz": "-l -t -c --list --test --stdout",
        "fdisk sfdisk parted": "-l --list",
    }
)

# Nothing that these are given is read.
WRITE_ONLY = names("rm rmdir unlink shred trash mkdir touch chmod chown chgrp tee truncate mktemp mkfifo")
COPIERS = names("cp mv ln install rsync scp")
SHELLS = names("sh bash dash zsh ksh ash mksh fish csh tcsh")
DECLARERS = names("export declare typeset local readonly unset read mapfile readarray getopts")
