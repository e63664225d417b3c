"""What no command may ask of Linux. This can be imported on any system."""

ABSENT = (
    *("openat2", "clone3", "setxattrat", "removexattrat", "file_setattr"),
    *("io_uring_setup", "io_uring_enter", "io_uring_register"),
)
REFUSED = (
    *("ptrace", "pidfd_getfd", "setns", "mount", "umount2", "pivot_root", "chroot", "open_by_handle_at"),
    *("open_tree", "open_tree_attr", "move_mount", "fsopen", "fspick", "mount_setattr"),
    *("add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd", "fanotify_init", "syslog"),
)
REFUSED_IOCTLS = {
    "TIOCSTI": 0x5412,
    "TIOCLINUX": 0x541C,
    # These change a file or a folder through a descriptor that was opened only for reading.
    "FS_IOC_SETFLAGS": 0x40086602,
    "FS_IOC_FSSETXATTR": 0x401C5820,
    "FS_IOC_SETVERSION": 0x40087602,
    "EXT4_IOC_SETVERSION": 0x40086604,
    "FS_IOC_ENABLE_VERITY": 0x40806685,
    "FS_IOC_SET_ENCRYPTION_POLICY": 0x800C6613,
    "BTRFS_IOC_SNAP_CREATE": 0x50009401,
    "BTRFS_IOC_SUBVOL_CREATE": 0x5000940E,
    "BTRFS_IOC_SNAP_DESTROY": 0x5000940F,
    "BTRFS_IOC_SNAP_CREATE_V2": 0x50009417,
    "BTRFS_IOC_SUBVOL_CREATE_V2": 0x50009418,
    "BTRFS_IOC_SUBVOL_SETFLAGS": 0x4008941A,
    "BTRFS_IOC_SNAP_DESTROY_V2": 0x5000943F,
}
NEW_NAMESPACES = 0x7E020000
