"""Fit MNIST with Airloom's SVM and with scikit-learn's SVC: CPU time on one core, and agreement.

SVC needs several minutes for all 60,000 images. The exit status is 1 if that fit misses a target.
"""

import argparse
import sys
import time

from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from airloom_core.datasets.named import mnist
from airloom_core.learning.svm.model import Svm

ALL_IMAGES = 60_000
LEAST_RATIO = 50
LEAST_AGREEMENT = 0.999


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=ALL_IMAGES, help="training images to fit")
    images = parser.parse_args().images
    dataset = mnist("mnist")
    train, test = dataset.train.take(slice(images)), dataset.test
    model = Svm(dataset.features, dataset.outputs)

    with threadpool_limits(1):
        start = time.process_time()
        peer = SVC(kernel="linear").fit(train.features(), train.labels)
        peer_s = time.process_time() - start
        model.fit(train.take(slice(100)))  # compiles the kernels, or loads them
        start = time.process_time()
        weights = model.fit(train)
        own_s = time.process_time() - start
        own, theirs = model.predict(weights, test.features()), peer.predict(test.features())

    ratio, agreement = peer_s / own_s, (own == theirs).mean()
    print(f"{len(train):,} training images, {len(test):,} test images")
    print(f"SVC      {peer_s:8.2f} s CPU, accuracy {(theirs == test.labels).mean():.2%}")
    print(f"Airloom  {own_s:8.2f} s CPU, accuracy {(own == test.labels).mean():.2%}")
    print(f"{ratio:.0f}× faster (target {LEAST_RATIO}× on {ALL_IMAGES:,} images)")
    print(f"predictions agree on {agreement:.2%} (target {LEAST_AGREEMENT:.1%})")
    return int(len(train) == ALL_IMAGES and (ratio < LEAST_RATIO or agreement < LEAST_AGREEMENT))


if __name__ == "__main__":
    sys.exit(main())
