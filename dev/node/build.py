"""Builds both nodes' disks and images ahead of the tests, the two Debian trees side by side."""

from concurrent.futures import ThreadPoolExecutor

from dev.node import disks, images

if __name__ == "__main__":
    print("Building the guest and the images in .cache/node", flush=True)
    with ThreadPoolExecutor() as threads:
        for build in [threads.submit(disks.system), threads.submit(images.corepin)]:
            build.result()
    disks.image_store()
