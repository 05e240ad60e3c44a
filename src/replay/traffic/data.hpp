#pragma once

#include <cmath>
#include <random>

#include "packet/data.hpp"

namespace idslb {

// With its length in front.
inline Data sized(unsigned width, Bytes body) {
    return number_in(width, body.size()) + body;
}

using Random = std::mt19937_64;

inline Data random_bytes(Random& random, size_t size) {
    Data data(size + 8);
    for (size_t at = 0; at < size; at += 8) {
        const uint64_t word = random();
        std::memcpy(&data[at], &word, sizeof word);
    }
    data.resize(size);
    return data;
}

// Callers take evenly spaced quantiles, so that a few flows have the same tail as many.
inline size_t bounded_pareto(double shape, double least, double most, double quantile) {
    return static_cast<size_t>(least /
                               std::pow(1 - quantile * (1 - std::pow(least / most, shape)), 1 / shape));
}

}  // namespace idslb
