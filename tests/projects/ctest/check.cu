#include <cstdlib>

int sum_of_squares(int n);

int main(int, char **argv)
{
    return sum_of_squares(std::atoi(argv[1])) != std::atoi(argv[2]);
}
