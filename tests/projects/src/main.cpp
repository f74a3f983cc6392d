#include "scale.h"
#include <cstdio>

int main()
{
    std::printf("%d\n", scale_version());
}
