// Reduces a function type to a number that changes if a caller would have to pass anything else.
#include <string.h>

#include <type_traits>

// An integer is its size. A pointer also shows the size of a number or pointer behind it.
template <class T> constexpr long long kind() {
    using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
    if constexpr (!std::is_pointer_v<T>)
        return sizeof(T);
    else if constexpr (std::is_floating_point_v<Target>)
        return 14;
    else if constexpr (std::is_scalar_v<Target>)
        return 16 + sizeof(Target);
    else
        return 15;
}

template <class Function> struct Shape;
template <class Result, class... Parameter> struct Shape<Result(Parameter...)> {
    static constexpr long long value() {
        unsigned long long total = kind<Result>();
        ((total = total * 25 + kind<Parameter>()), ...);
        return total;
    }
};

#define SHAPE(...) Shape<__VA_ARGS__>::value()
// False where a header redirects a name to a later version of the symbol.
#define SPELT(name) #name
#define IS_SYMBOL(name) !strcmp(SPELT(name), #name)
