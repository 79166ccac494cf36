#pragma once

// Streams, events and graphs of the GPU whose context is current (see ContextScope).

#include <functional>
#include <memory>

#include "runtime/device.h"

namespace tw {

using OwnedHandle = std::unique_ptr<void, int (*)(void*)>;

// It does not wait for the default stream.
OwnedHandle make_stream();

// An event that follows the work now in the stream.
OwnedHandle record_event(Stream stream);
double milliseconds_between(const OwnedHandle& first, const OwnedHandle& second);  // Both have happened.

class Graph {
 public:
  // Captures what `work` puts in the stream, which is not the default one.
  Graph(Stream stream, const std::function<void()>& work);

  void launch(Stream stream) const;

 private:
  OwnedHandle executable_;
};

}  // namespace tw
