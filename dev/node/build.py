"""Builds both nodes' disks and images before the tests. The system disk and the images build in parallel."""

from concurrent.futures import ThreadPoolExecutor

from dev.node import debian, disks

if __name__ == "__main__":
    print("Building the guest and the images in .cache/node", flush=True)
    with ThreadPoolExecutor() as threads:
        for build in [threads.submit(disks.system), threads.submit(disks.image_store)]:
            build.result()
    debian.programs(debian.TESTING)
    debian.prometheus()
