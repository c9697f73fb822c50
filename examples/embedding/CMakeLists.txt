cmake_minimum_required(VERSION 3.21)
project(report_copy LANGUAGES CXX)

find_package(wavemeter REQUIRED)
add_executable(report_copy report_copy.cpp)
target_link_libraries(report_copy PRIVATE wavemeter::runtime)
