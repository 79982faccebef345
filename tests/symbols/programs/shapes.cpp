// Templates, lambdas and library code, which an optimiser inlines deeply.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace shapes {

struct Shape {
    virtual ~Shape() = default;
    virtual double area() const = 0;
};

template <int Sides> struct Polygon : Shape {
    double side;
    explicit Polygon(double length) : side(length) {
    }
    double area() const override {
        return Sides * side * side / 4;
    }
};

using Shelf = std::map<std::string, std::vector<std::unique_ptr<Shape>>>;

__attribute__((noinline)) double largest(Shelf &shelf, const std::string &name) {
    auto &row = shelf.at(name);
    std::stable_sort(row.begin(), row.end(),
                     [](auto &a, auto &b) { return a->area() > b->area(); });
    return row.front()->area();
}

} // namespace shapes

int main(int count, char **words) {
    shapes::Shelf shelf;
    std::function<void(const char *, int)> stock = [&](const char *name, int size) {
        shelf[name].push_back(std::make_unique<shapes::Polygon<3>>(size));
        shelf[name + std::to_string(size)].push_back(std::make_unique<shapes::Polygon<4>>(size));
    };
    for (int i = 0; i < count; i++)
        stock(words[i], i);
    std::printf("%f\n", shapes::largest(shelf, words[0]));
}
