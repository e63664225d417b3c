from support.hosts import need_bubblewrap


def test_a_mount_outlasts_a_change_of_settings_and_is_on_the_card(start_kernel, world):
    need_bubblewrap()
    kernel = start_kernel()
    kernel.run("%load_ext sandbox_kernel\nfrom sandbox_kernel import Mount, current")
    kernel.run(f"current().mount('data', Mount({str(world.outside)!r}))")
    cell = kernel.run("%sandbox set memory=2G\n!cat data/file\n%sandbox")
    assert "original" in cell.stdout and f"data: read {world.outside}" in cell.text
