# make run    installs what is missing, builds, and trains configs/fashion_mnist.yaml
# make test   installs what is missing, builds, and runs the tests
# make build  installs what is missing, and builds build/bin/stepwell
# make package  does that, and makes a .deb and a .tar.gz in build/

BUILD ?= build
CMAKE_FLAGS ?=

PACKAGES := ninja-build pkg-config libboost-filesystem-dev libcli11-dev libcsv-dev libfmt-dev \
  libgoogle-glog-dev libopenblas-dev libprotozero-dev librandom123-dev libxxhash-dev \
  libyaml-cpp-dev nlohmann-json3-dev zlib1g-dev

.PHONY: build run test package

run test: PACKAGES += dataset-fashion-mnist
test: PACKAGES += libdlpack-dev libgtest-dev libgmock-dev libopenmpi-dev openmpi-bin
package: PACKAGES += dpkg-dev file
test: override CMAKE_FLAGS += -DSTEPWELL_TESTS=ON

build:
	@cmake/install-packages.sh $(PACKAGES)
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $$(nproc)

run: build
	$(BUILD)/bin/stepwell train configs/fashion_mnist.yaml

test: build
	ctest --test-dir $(BUILD) --verbose

package: build
	cd $(BUILD) && cpack
