# find_package(Kiln) gives the targets Kiln::kiln and Kiln::static.
get_filename_component(Kiln_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Kiln::kiln)
    add_library(Kiln::kiln SHARED IMPORTED)
    set_target_properties(Kiln::kiln PROPERTIES
        IMPORTED_LOCATION "${Kiln_PREFIX}/lib/libkiln.so.@VERSION@"
        IMPORTED_SONAME "@SONAME@"
        INTERFACE_INCLUDE_DIRECTORIES "${Kiln_PREFIX}/include")

    add_library(Kiln::static STATIC IMPORTED)
    set_target_properties(Kiln::static PROPERTIES
        IMPORTED_LOCATION "${Kiln_PREFIX}/lib/libkiln.a"
        INTERFACE_LINK_LIBRARIES "@LIBRARIES@"
        INTERFACE_INCLUDE_DIRECTORIES "${Kiln_PREFIX}/include")
endif()
